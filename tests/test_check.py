"""`vthreads check` on healthy JVMs, and on real cores with faults planted in them."""

import pytest

from exhibits import HOTSPOTS, JDKS, NEWEST
from harness import SHELL, Jvm
from planting import planted, replaced


def garbage(old):
    return b"\xa8" * len(old)


def problems(exhibit):
    result = exhibit.run("vthreads check --json")
    assert result.status == 3, result.stdout + result.stderr
    return {(problem["kind"], problem["name"]) for problem in result.records("problem")}


@pytest.mark.parametrize("jdk", [*JDKS, *NEWEST])
def test_a_healthy_jvm_has_no_problems(exhibits, shapes, jdk):
    for target in (exhibits(jdk).core, shapes(jdk, "kernel")):
        result = SHELL.run(target, "vthreads check --json --terminated").ok()
        [summary] = result.records()
        assert summary["problems"] == 0
        assert summary["threads"] >= len(target.truth()) - 8
        assert min(summary["frames"], summary["references"]) > 1000
    assert SHELL.run(target, "vthreads check").stdout.startswith("No problems in ")


@pytest.mark.parametrize("jdk", JDKS)
def test_a_busy_jvm_has_no_problems(jdk):
    with Jvm(jdk, "Healthy") as jvm:
        for _ in range(10):
            result = SHELL.run(jvm, "vthreads check --json")
            assert result.records("problem") == []
            assert result.records("summary")[0]["threads"] > 100


@pytest.mark.parametrize("jdk", JDKS)
def test_a_carrier_that_is_held_up_while_it_unmounts_is_no_problem(jdk):
    with Jvm(jdk, "Unmounting", "--add-opens=java.base/java.lang=ALL-UNNAMED") as jvm:
        jvm.settle()
        listing = SHELL.run(jvm, "vthreads --json --platform --hidden --frame Thread.unmount").ok()
        assert len(listing.records("thread")) == 1
        assert SHELL.run(jvm, "vthreads check --json").ok().records("problem") == []


@pytest.mark.parametrize("jdk", JDKS)
@pytest.mark.parametrize("name", ["holder", "pinned-holder", "platform-holder"])
def test_a_slot_that_holds_no_object_is_caught(exhibits, jdk, name):
    exhibit = exhibits(jdk)
    with planted(exhibit.core, int(exhibit.local(name, "order")["location"], 16), 4, garbage):
        assert problems(exhibit) == {("reference", name)}
        assert "local 2 of Exhibits.hold" in exhibit.run("vthreads check").stdout
        shown = exhibit.run(f"cstack --slots --id {exhibit.id(name)}")
        assert shown.status == 3 and "long pointer" in shown.stdout


@pytest.mark.parametrize("jdk", JDKS)
def test_a_smashed_frame_is_caught_and_costs_one_entry(exhibits, jdk):
    exhibit = exhibits(jdk)
    below = int(exhibit.local("holder", "pointer")["location"], 16) - 96
    with planted(exhibit.core, below, 96, garbage):
        assert ("walk", "holder") in problems(exhibit)
        assert {name for _, name in problems(exhibit)} == {"holder"}
        listing = exhibit.run("vthreads --json")
        assert listing.status == 3 and '"holder"' in listing.stderr
        assert [t["name"] for t in listing.records("thread") if t["error"]] == ["holder"]
        assert [warning["partial"] for warning in listing.records("warning")] == [True]
        for form, mark in [("json", '"error"'), ("text", "incomplete"), ("folded", "[incomplete]")]:
            exported = exhibit.run(f"vthreads export --format {form}")
            assert (exported.status, exported.stdout.count(mark)) == (3, 1)


@pytest.mark.parametrize("jdk", JDKS)
def test_a_thread_that_names_the_wrong_carrier_is_caught(exhibits, jdk):
    exhibit = exhibits(jdk)
    thread = exhibit.stack("pinned-holder")
    # In a heap this small, a compressed reference is the address itself.
    carrier = int(exhibit.stack(thread["carrier"]["name"])["address"], 16)
    other = int(exhibit.stack("platform-holder")["address"], 16)
    with replaced(exhibit.core, thread["vthread"], "<I", carrier, other):
        assert ("links", "pinned-holder") in problems(exhibit)


@pytest.mark.parametrize("jdk", HOTSPOTS)
def test_a_thread_with_the_continuation_of_another_is_caught(exhibits, jdk):
    exhibit = exhibits(jdk)
    thread, other = exhibit.stack("left"), exhibit.stack("right")
    old, new = (int(each["continuation"], 16) for each in (thread, other))
    with replaced(exhibit.core, thread["vthread"], "<I", old, new):
        assert problems(exhibit) == {("links", "left")}


@pytest.mark.parametrize("jdk", JDKS)
def test_two_threads_with_one_id_are_caught(exhibits, jdk):
    exhibit = exhibits(jdk)
    thread = exhibit.stack("left")
    with replaced(exhibit.core, thread["vthread"], "<q", thread["id"], exhibit.id("right")):
        assert problems(exhibit) in [{("thread", "left")}, {("thread", "right")}]
