"""A pinned virtual thread is shown with the reason and the very frame."""

import pytest

from exhibits import NEWEST
from harness import SHELL, Jvm, named
from native_code import woven_library

EXPORT = "--add-exports=java.base/jdk.internal.vm=ALL-UNNAMED"
PINS = {
    "native": ("native call", "inner"),
    "initialiser": ("class initializer", "<clinit>"),
    # Nothing records which frame asked for it, so the innermost stands in.
    "critical": ("critical section", "park"),
}
BY_MONITOR = {"monitor": ("monitor", "inMonitor")}


@pytest.mark.parametrize(
    ("jdk", "flags", "expected"),
    [
        ("21", [], PINS | BY_MONITOR),
        ("25", [], PINS),
        ("25", ["-XX:LockingMode=1"], PINS | BY_MONITOR),
        ("27", [], PINS),
        pytest.param("26", [], PINS, marks=pytest.mark.full),
        pytest.param("28", [], PINS, marks=pytest.mark.full),
    ],
)
def test_each_pin_names_its_reason_and_frame(jdk, flags, expected):
    with Jvm(jdk, "Pins", EXPORT, *flags, args=[woven_library()]) as jvm:
        jvm.settle()
        threads = SHELL.run(jvm, "vthreads --pinned --stacks --json").ok().records("thread")
    found = {
        it["name"]: (it["pinned"], it["frames"][it["pinned_frame"]]["method"]) for it in threads
    }
    assert found == expected


@pytest.mark.parametrize("jdk", NEWEST)
def test_a_thread_that_merely_runs_is_not_pinned(jdk):
    with Jvm(jdk, "Spinner") as jvm:
        spinner = named(SHELL.run(jvm, "vthreads --json").ok().records("thread"), "spinner")
    assert spinner["carrier"]
    assert spinner["pinned"] is None
