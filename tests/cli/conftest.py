import sys
from types import SimpleNamespace

import pytest

from fractile.cli.app import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run a command line in an empty folder. Any exception but an exit fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["fractile", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(error=stop.value.code or None, out=out, err=err)

    return run
