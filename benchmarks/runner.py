"""Run each peer in a process of its own, on the same bytes, and measure its time and memory."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

HERE = Path(__file__).parent

# A child's peak memory starts at its parent's, so peers are started from this small process.
_LAUNCHER = (
    "import resource, subprocess, sys; "
    "subprocess.run(sys.argv[2:], check=True, stdout=2, timeout=int(sys.argv[1])); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Measurement(NamedTuple):
    fit_seconds: float
    predict_seconds: float
    peak_megabytes: float
    quantiles: np.ndarray


def available(peers):
    usable = [peer for peer in peers if not _r_script(peer).exists() or shutil.which("Rscript")]
    for peer in set(peers) - set(usable):
        print(f"Skipping {peer}: Rscript is not on the PATH.")
    return usable


def measure(peer, X, y, X_test, levels, settings, seconds=1.0, limit=900):
    """Times are the best of as many runs as fit in `seconds`, and at least one.

    A process that takes more than `limit` seconds is stopped.
    """
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": X, "y": y, "X_test": X_test, "levels": levels}.items():
            np.asarray(values, np.float64).tofile(Path(folder, name))
        job = [folder, str(X.shape[1]), str(seconds)]
        if _r_script(peer).exists():
            command = ["Rscript", HERE / "worker.R", _r_script(peer), *job, _r_list(settings)]
        else:
            command = [sys.executable, "-m", "benchmarks.worker", peer, *job, json.dumps(settings)]
        megabytes = run_measured(command, limit)
        result = np.fromfile(Path(folder, "result"))
    return Measurement(result[0], result[1], megabytes, result[2:].reshape(len(X_test), -1))


def run_measured(command, limit):
    """Returns the command's peak memory in megabytes."""
    launcher = [sys.executable, "-c", _LAUNCHER, str(limit)]
    peak = subprocess.check_output([*launcher, *command], cwd=HERE.parent)
    return int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def show(title, header, rows):
    """Print a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n{title} ({os.cpu_count()} cores)\n")
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), flush=True)


def _r_script(peer):
    return HERE / "peers" / f"{peer}.R"


def _r_list(settings):
    def value(setting):
        text = json.dumps(setting)
        return f"c({text[1:-1]})" if isinstance(setting, list) else text

    return f"list({', '.join(f'{name} = {value(setting)}' for name, setting in settings.items())})"
