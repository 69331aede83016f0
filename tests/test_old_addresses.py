"""An address from before a collection gives a live object or a refusal, never dead data."""

import pytest

from harness import SHELL, Jvm

G1, SERIAL, PARALLEL, Z, SHENANDOAH = (
    f"-XX:+Use{name}GC" for name in ("G1", "Serial", "Parallel", "Z", "Shenandoah")
)
QUICK = [("25", SERIAL), ("25", Z)]
CASES = [
    pytest.param(jdk, flag, marks=[] if (jdk, flag) in QUICK else [pytest.mark.full])
    for jdk in ("21", "25", "27")
    for flag in (G1, SERIAL, PARALLEL, Z, SHENANDOAH)
]


def addresses(jvm, name):
    """Those of the threads of this name, and those of their counters."""
    threads = SHELL.run(jvm, f"vthreads --name {name} --json").ok().records("thread")
    assert len(threads) == 12
    stacks = SHELL.session(jvm, [f"cstack {it['address']} --slots --json" for it in threads])
    counters = [
        slot["value"]["address"]
        for stack in stacks
        for frame in stack.ok().records("thread")[0]["frames"]
        for slot in frame["slots"]
        if frame["method"] == "hold" and slot["name"] == "counter"
    ]
    assert len(counters) == 12
    return [it["address"] for it in threads], counters


@pytest.mark.parametrize(("jdk", "collector"), CASES)
def test_what_a_collection_left_behind_is_never_shown(jdk, collector):
    with Jvm(jdk, "Moved", collector, "-Xms64m", "-Xint") as jvm:
        jvm.settle()
        old_threads, old_counters = addresses(jvm, "before")
        jvm.ask("move")
        jvm.settle()
        threads, counters = addresses(jvm, "after")
        assert set(old_threads) - set(threads), "no thread has moved"

        for old, command, alive in (
            (old_threads, "cstack", threads),
            (old_counters, "jobject", counters),
        ):
            for result in SHELL.session(jvm, [f"{command} {it} --json" for it in old]):
                if result.status == 1:
                    assert not result.stdout and "0x" in result.stderr
                    continue
                record = result.ok().records()[0]
                # Any other object may have come to lie there.
                if record.get("virtual") or record.get("class") == "Moved$Counter":
                    assert record["address"] in alive, record

        for result in SHELL.session(jvm, [f"jobject {it} --json" for it in counters[::4]]):
            assert result.ok().records()[0]["fields"][0]["value"] == 1
            assert result.stderr == ""
