"""Synthetic: a real core in which an entry of the layout tables is renamed, as in a later JDK."""

import pytest

import exhibits
from harness import SHELL, assert_matches_truth
from vm_tables import name_pointers, renamed

STACKS = "vthreads --json --stacks --platform"
SLOTS = "cstack --json --slots --id {holder}"
SCAN = "vthreads --json --scan"
LOCKS = "vthreads locks --json"
COMPILED = ["-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:CompileCommand=compileonly,Exhibits::hold"]


@pytest.fixture(scope="module")
def target():
    """A core, and the pointers to the names in its tables."""
    with exhibits.start("27", "-XX:+UseG1GC", *COMPILED) as jvm:
        pointers = name_pointers(jvm)
        yield jvm.kernel_core(), pointers


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("Location::TYPE_MASK", SLOTS),
        ("JNIHandleBlock::_top", SLOTS),
        ("OopMapValue::type_bits", SLOTS),
        ("InterpreterCodelet::_bytecode", SLOTS),
        ("LocalVariableTableElement", SLOTS),
        ("ThreadLocalAllocBuffer::_desired_size", SCAN),
        ("java_lang_Class::_oop_size_offset", SCAN),
        ("markWord::hash_shift", LOCKS),
    ],
)
def test_a_missing_entry_costs_only_the_command_that_needs_it(target, name, command):
    core, pointers = target
    command = command.format(holder=exhibits.Exhibit(core).id("pinned-holder"))
    with renamed(core, pointers[name]):
        stacks, result = SHELL.run(core, STACKS), SHELL.run(core, command)
    started = [thread for thread in core.truth() if thread["state"] not in ("NEW", "TERMINATED")]
    assert_matches_truth(stacks.ok().records("thread"), started)
    assert result.status in (1, 3)
    assert name in result.stdout + result.stderr


@pytest.mark.parametrize(
    "name",
    ["UseCompressedOops", "UseCompactObjectHeaders", "JavaThread::_vthread", "_thread_in_Java"],
)
def test_an_entry_that_every_stack_needs_is_named_and_never_taken_for_off(target, name):
    core, pointers = target
    with renamed(core, pointers[name]):
        result = SHELL.run(core, STACKS)
    assert (result.status, result.records("thread")) == (1, [])
    assert name in result.stderr


def test_a_flag_that_went_when_its_feature_became_the_only_way_counts_as_on(target):
    core, pointers = target
    expected = SHELL.run(core, LOCKS).ok().records("lock")
    assert any(lock["kind"] == "monitor" for lock in expected)
    with renamed(core, pointers["UseObjectMonitorTable"]):
        assert SHELL.run(core, LOCKS).ok().records("lock") == expected
