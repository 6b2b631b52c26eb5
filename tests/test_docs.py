"""Run the examples in the README and the manual."""

import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

from fractile.cli.app import main

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_examples_run(page, ames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    homes = ames[0].assign(price=ames[1])
    for offset, name in enumerate(["homes.csv", "new.csv", "test.csv"]):
        homes[offset::3].to_csv(name, index=False)
    hours = pd.date_range("2024-01-01", periods=400, freq="h", name="date")
    pd.DataFrame({"demand": ames[1][:400].to_numpy()}, hours).to_csv("series.csv")
    text = page.read_text(encoding="utf-8")

    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    for line in re.findall(
        r"^fractile .*", "".join(re.findall(r"```sh.*?```", text, re.DOTALL)), re.M
    ):
        monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
        with pytest.raises(SystemExit) as stop:
            main()
        assert not stop.value.code, line
    for link in re.findall(r"\]\(([\w/-]+\.md)", text):
        assert (page.parent / link).exists(), link
