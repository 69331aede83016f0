"""Every virtual thread is found, once, however it was started and wherever it lies."""

import pytest

from harness import SHELL, Jvm, assert_matches_truth
from harness.truth import assert_no_strangers

JDKS = ["21", "25", pytest.param("temurin25", marks=pytest.mark.full)]
OPENED = [
    f"--add-opens=java.base/{it}=ALL-UNNAMED" for it in ("jdk.internal.vm", "java.util.concurrent")
]


def starts(jdk, *flags):
    return Jvm(jdk, "Starts", "-Xmx200m", "-Xmn40m", *OPENED, *flags)


def assert_lists(jvm, options, left_out=()):
    truth = jvm.truth()
    result = SHELL.run(jvm, f"vthreads --json --stacks {options}").ok()
    records = result.records("thread")
    assert all(record["virtual"] and record["name"] not in left_out for record in records)
    assert_matches_truth(records, [t for t in truth if t["virtual"] and t["name"] not in left_out])
    assert_no_strangers(records, truth)
    return result


@pytest.mark.parametrize("jdk", JDKS)
def test_tracked_threads_are_found_without_a_scan_even_while_their_set_grows(jdk):
    with starts(jdk) as jvm:
        result = assert_lists(jvm, "", left_out=("unstarted", "terminated"))
        assert "--scan finds them" in result.stderr
        assert jvm.ask("stall-resize") == "ForwardingNode"
        assert_lists(jvm, "", left_out=("unstarted", "terminated"))


def test_threads_whose_hashes_collide_are_found():
    with starts("25", "-XX:+UnlockExperimentalVMOptions", "-XX:hashCode=2") as jvm:
        jvm.ask("crowd")
        assert_lists(jvm, "", left_out=("unstarted", "terminated"))


@pytest.mark.parametrize(
    ("jdk", "collector"),
    [
        ("21", "G1"),
        ("25", "Serial"),
        *(
            pytest.param(*it, marks=pytest.mark.full)
            for it in [("21", "Serial"), ("21", "Parallel"), ("25", "G1"), ("25", "Parallel")]
        ),
    ],
)
def test_a_scan_steps_over_allocation_buffers_and_fillers(jdk, collector):
    with starts(jdk, f"-XX:+Use{collector}GC", "-Djdk.trackAllThreads=false") as jvm:
        jvm.ask("fill-buffers")
        names = [it["name"] for it in assert_lists(jvm, "--terminated").records("thread")]
        assert names.count("buffered") == 8
