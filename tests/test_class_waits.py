"""From JDK 26 on, a virtual thread unmounts while it waits for a class's initialiser."""

import pytest

from exhibits import NEWEST
from harness import SHELL, Jvm, assert_matches_truth, named

CARRIERS = "-Djdk.virtualThreadScheduler.parallelism=4"


@pytest.mark.parametrize("jdk", [*NEWEST, pytest.param("25", marks=pytest.mark.full)])
def test_a_cycle_through_an_initialiser_is_a_deadlock_live_and_from_a_core(jdk):
    def check(target):
        threads = SHELL.run(target, "vthreads --json --stacks --platform").ok().records("thread")
        assert_matches_truth(threads, truth)
        assert bool(named(threads, "owner")["carrier"]) == (jdk == "25")
        [finding] = SHELL.run(target, "vthreads why --json").ok().records("finding")
        assert (finding["kind"], finding["proven"]) == ("deadlock", True)
        assert sorted(finding["threads"]) == ids("owner", "initialiser")
        assert finding["stuck"] == ids("bystander")
        text = SHELL.run(target, "vthreads why").ok().stdout
        assert "the initializer of class InitialiserCycle$Config" in text
        SHELL.run(target, "vthreads check").ok()

    def ids(*names):
        return sorted(named(truth, name)["id"] for name in names)

    with Jvm(jdk, "InitialiserCycle", CARRIERS) as jvm:
        truth = jvm.truth()
        check(jvm)
        check(jvm.kernel_core())
