"""The support matrix: a representative part of it, or with --full every cell."""

import re
import subprocess
from pathlib import Path

import pytest

from comparisons import EVERYTHING, compare
from harness import ROOT, SHELL, Jvm, assert_matches_truth, require
from matrix import GENERATIONAL, ROWS, TABLES, ZGC

CELLS = [
    pytest.param(
        row,
        jdk,
        id=f"{row.key}-{jdk}",
        marks=[] if jdk in row.usual.split() else pytest.mark.full,
    )
    for row in ROWS
    for jdk in row.jdks.split()
]


@pytest.mark.parametrize(("row", "jdk"), CELLS)
def test_a_cell_agrees_with_the_jvm(row, jdk):
    row.run(jdk)


def test_the_manual_claims_exactly_the_cells_that_are_run():
    page = (ROOT / "docs/support.md").read_text()
    for heading, rows in TABLES.items():
        table = re.search(rf"(?ms)^\| {heading} \|.*?\n$", page)[0]
        names, _, *lines = ([it.strip() for it in line.split("|")] for line in table.splitlines())
        keys = [name.lower().replace(" ", "") for name in names]
        claimed = {
            line[1]: [key for key, cell in zip(keys[2:], line[2:], strict=True) if cell]
            for line in lines
        }
        assert claimed == {row.title: row.jdks.split() for row in rows}


@pytest.mark.parametrize(
    ("jdk", "flags"), [("25", GENERATIONAL), pytest.param("21", ZGC, marks=pytest.mark.full)]
)
def test_a_core_without_the_shared_heap_names_the_filter_that_keeps_it(jdk, flags):
    def core(jvm, value):
        Path(f"/proc/{jvm.pid}/coredump_filter").write_text(value)
        return jvm.kernel_core()

    with Jvm.shapes(jdk, *flags.split()) as jvm:
        result = SHELL.run(core(jvm, "0x31"), EVERYTHING)
    assert result.status in (1, 3)
    advice = re.search(r"echo (0x\w+) > /proc/PID/coredump_filter", result.stderr)
    assert advice, result.stderr
    with Jvm.shapes(jdk, *flags.split()) as jvm:
        whole = core(jvm, advice[1])
        compare(whole, whole.truth())


def test_a_newer_jdk_is_tried_with_a_warning():
    """Synthetic: a JDK 25 whose own record of its release is overwritten."""
    with Jvm.shapes("25") as jvm:
        truth = jvm.truth()
        assert "newer" not in SHELL.run(jvm, EVERYTHING).ok().stderr
        maps = Path(f"/proc/{jvm.pid}/maps").read_text()
        base, library = re.search(r"(?m)^(\w+)-.* (/.*/libjvm.so)$", maps).groups()
        symbols = subprocess.check_output([require("nm"), library], text=True)
        offset = re.search(r"(\w+) \w _ZN19Abstract_VM_Version17_vm_major_versionE", symbols)[1]
        with open(f"/proc/{jvm.pid}/mem", "wb", buffering=0) as memory:
            memory.seek(int(base, 16) + int(offset, 16))
            memory.write(bytes([99]))
        jvm.settle()
        result = SHELL.run(jvm, EVERYTHING).ok()
    assert result.stderr.count("JDK 99 is newer") == 1
    assert_matches_truth(result.records("thread"), truth)
