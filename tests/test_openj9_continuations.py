"""Continuations that belong to no virtual thread, on a real OpenJ9."""

import pytest

from harness import SHELL, Jvm, named
from test_continuations import EXPORTS, tasks


@pytest.fixture(scope="module")
def jvm():
    with Jvm("openj9", "Generators", "-Xint", EXPORTS) as jvm:
        jvm.settle()
        yield jvm


def own_methods(record):
    names = {"generate", "both", "host"}
    return [frame["method"] for frame in record["frames"] if frame["method"] in names]


def test_a_scan_lists_each_in_its_state(jvm):
    found = sorted((it["state"], own_methods(it)) for it in tasks(jvm))
    assert found == [("NEW", []), ("RUNNING", ["both"]), ("SUSPENDED", ["generate"])]
    assert [it["state"] for it in tasks(jvm, "--state terminated")] == ["DONE"]


def test_a_thread_that_runs_one_has_its_frames_its_monitors_and_its_wait(jvm):
    threads = SHELL.run(jvm, "vthreads --platform --stacks --json").ok().records("thread")
    host, other = named(threads, "host"), named(threads, "other")
    assert (host["state"], own_methods(host)) == ("BLOCKED", ["both", "host"])
    [stack] = SHELL.run(jvm, f"cstack --json --id {host['id']}").ok().records("thread")
    marks = [(it["method"], m["relation"]) for it in stack["frames"] for m in it.get("locks", [])]
    assert marks == [("both", "waits-for"), ("both", "holds")]
    [finding] = SHELL.run(jvm, "vthreads why --json").ok().records("finding")
    assert (finding["kind"], finding["proven"]) == ("deadlock", True)
    assert sorted(finding["threads"]) == sorted([host["id"], other["id"]])
