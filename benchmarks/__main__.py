import argparse
from pathlib import Path

from benchmarks import (
    command_line,
    conformal,
    distributed,
    forest,
    interfaces,
    linear,
    models,
    special,
)

SUITES = forest.SUITES | linear.SUITES | models.SUITES | conformal.SUITES | command_line.SUITES
SUITES |= special.SUITES | distributed.SUITES | interfaces.SUITES


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument(
        "--data", type=Path, help="a folder of more CSV files, with a column `target`"
    )
    parser.add_argument("--splits", type=int, default=5, help="random splits of each real set")
    parser.add_argument("--only", nargs="+", help="the models that every-model times")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite named {', '.join(unknown)}")
    for name in options.suites or SUITES:
        SUITES[name](options)


if __name__ == "__main__":  # Dask imports this file again in each worker
    main()
