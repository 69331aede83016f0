"""Where the tests find their tools, and how they wait."""

import os
import shutil
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# scripts/setup fills this folder with jdk8/ to jdk25/, gdb/ and venv/.
TOOLS = Path(os.environ.get("JWEFT_TOOLS", ROOT / ".tools"))
# Seconds. Only a broken test waits this long, so it is generous enough for a loaded machine.
PATIENCE = 180


def missing(what, cure="run scripts/setup", optional=False):
    """Skips the test, and the summary repeats the reason. In CI it fails, unless `optional`."""
    if os.environ.get("CI") and not optional:
        pytest.fail(f"no {what}; {cure}")
    pytest.skip(f"NOT TESTED: no {what}; {cure}")


def require(*names):
    """The path of the first of these programs that is installed; skips the test without one."""
    return next(filter(None, map(shutil.which, names)), None) or missing(names[0])


def wait_until(condition, what):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)
    return value


def line_of(source, mark):
    """The number of the one line of a file under tests/ that ends in the comment `// MARK`."""
    lines = (ROOT / "tests" / source).read_text().split("\n")
    [number] = [number for number, line in enumerate(lines, 1) if line.endswith(f"// {mark}")]
    return number
