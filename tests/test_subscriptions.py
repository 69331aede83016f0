"""Reactor's and RxJava's subscriptions behind a thread that blocks on them."""

import pytest

from harness import SHELL, Jvm, line_of, named

# Each thread of Blocked.kt, with how many operators wait behind it and what they wait for.
BLOCKED = {
    "mono": (2, "park"),
    "flux": (1, "delay"),
    "single": (2, "park"),
    "observable": (1, "park"),
}


@pytest.mark.parametrize(("jdk", "age"), [("21", "older"), ("25", "newest")])
def test_the_operators_that_have_yet_to_run_are_a_tasks_frames(jdk, age):
    with Jvm(jdk, "Blocked", "-XX:TieredStopAtLevel=1", libraries=age) as jvm:
        worker = named(jvm.truth(), "cause")
        tasks = SHELL.run(jvm, "vthreads --async --json").ok().records("task")
        for name, (count, kind) in BLOCKED.items():
            task, marks = named(tasks, name), ["first", "second"][:count]
            lines = [line_of("kotlin/Blocked.kt", f"{name} {it}") for it in marks]
            assert [it["line"] for it in task["frames"]] == lines
            assert (task["kind"], task["waits_for"]["kind"]) == ("subscription", kind)
        assert SHELL.run(jvm, f"cstack {task['address']} --json").ok().records("task") == [task]
        [finding] = SHELL.run(jvm, "vthreads why --json").ok().records("finding")
        assert (finding["kind"], finding["threads"]) == ("deadlock", [worker["id"]])
        assert finding["tasks"] == [named(tasks, "cause")["address"]]
