import io
import os
import subprocess
import sys

import pytest

import fractile as fr
from fractile.core import progress
from fractile.core.files import atomic_output


def test_import_and_help_load_nothing_heavy():
    heavy = {"numpy", "numba", "pandas", "sklearn", "duckdb"}
    code = f"import sys, fractile.cli.app; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_every_public_name_loads():
    for name in fr.__all__:
        assert getattr(fr, name).__name__.endswith(name)


def test_an_interrupted_write_leaves_the_old_file_alone(tmp_path):
    def write_half():
        with atomic_output(tmp_path / "out") as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out", "old")]


@pytest.mark.parametrize(
    ("is_terminal", "patience", "shown"), [(True, -1, True), (True, 60, False), (False, -1, False)]
)
def test_progress_shows_for_slow_work_in_a_terminal(monkeypatch, is_terminal, patience, shown):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", patience)
    assert list(progress.show_progress(range(5), 5, "Growing")) == [0, 1, 2, 3, 4]
    assert ("Growing" in stream.getvalue()) == shown


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_still_work_after_a_fork_and_inside_a_task():
    code = """
import os, signal
from fractile.core.threads import run_tasks
nested = lambda: sum(run_tasks(lambda n: sum(run_tasks(abs, range(n), 2)), range(5), 2))
assert nested() == 10
if os.fork() == 0:
    signal.alarm(20)
    os._exit(nested())
assert os.waitstatus_to_exitcode(os.wait()[1]) == 10
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
