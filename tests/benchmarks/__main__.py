"""Runs jweft beside its peers, and prints the table in docs/benchmarks.md."""

import argparse
import sys

import pytest

from .cases import CASES
from .measure import Report

parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: {', '.join(CASES)}")
parser.add_argument("--runs", type=int, default=3, help="of each program; default: 3")
parser.add_argument(
    "--earlier", metavar="PROGRAM", help="another jweft to run by turns with this one"
)
options = parser.parse_args()
if unknown := set(options.cases) - set(CASES):
    parser.error(f"no case is called {', '.join(unknown)}")

report = Report(options.runs, options.earlier)
for name in options.cases or CASES:
    try:
        CASES[name](report)
    except pytest.skip.Exception as skipped:
        print(f"{name}: {skipped}", file=sys.stderr)
