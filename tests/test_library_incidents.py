"""`vthreads why` on real libraries, in an older and the newest version, hung and healthy."""

import json
import re

import pytest

from harness import SHELL, Jvm, wait_until
from incidents import assert_answer, bottleneck, cast, proven, suspected

PEER = r"input from 127\.0\.0\.1:{port}\b"
WRITES = "is writing to .*service.log"
TWICE = "every borrower from .* waits to borrow again"

# The method of LibraryIncidents.java, and its right answer.
ANSWERS = {
    "slowQueriesAndLeak": bottleneck(
        "pool",
        '60 threads wait for pool "orders-db".* 4 of 4 in use',
        r'runs "call nap\(\?\) -- totals"',
        "1 is in use that no thread holds",
    ),
    "hikariTwice": suspected("deadlock", TWICE, "orders-db", "Stuck behind it: 4 threads"),
    "dbcpTwice": suspected("deadlock", TWICE, "2 of 2 in use"),
    "commonsPoolAwaitsPeer": bottleneck("pool", "2 of 2 in use", PEER),
    "httpClient4AwaitsPeer": bottleneck("pool", "2 of 2 in use", PEER),
    "httpClient5AwaitsPeer": bottleneck("pool", "2 of 2 in use", PEER),
    "okHttpAwaitsPeer": bottleneck("executor", "5 of 5 workers busy, 7 tasks queued", PEER),
    "tomcatWorkersAwaitPeer": bottleneck("executor", "3 of 3 workers busy, 5 tasks queued", PEER),
    "jettySubtasksInOwnPool": proven("deadlock", 'every worker of executor "web"'),
    "nettyLoopAwaitsPromise": suspected("deadlock", "the only worker of", "at LibraryIncidents"),
    "nettyLoopAwaitsOwnPromise": suspected("deadlock", "the only worker of", "at LibraryIncidents"),
    "logbackWrites": bottleneck("lock", WRITES),
    "logbackAsync": bottleneck("queue", 'room in queue "async".* 16 of 16', WRITES),
    "log4jAsync": bottleneck("queue", 'room in queue "async".* 16 of 16', WRITES),
    "log4jDisruptor": bottleneck("queue", "room in queue.* 128 of 128", WRITES),
}
PAIRS = [
    ("21", "older"),
    ("25", "newest"),
    pytest.param("21", "newest", marks=pytest.mark.full),
    pytest.param("25", "older", marks=pytest.mark.full),
]
QUICK_START = "-XX:TieredStopAtLevel=1"


def start(jdk, age, scene, *flags):
    return Jvm(jdk, "LibraryIncidents", *flags, args=[scene], libraries=age)


def all_waiting(jvm):
    """Waits until no staged thread moves. Libraries have timers, so the JVM never comes to rest."""

    def places():
        threads = json.loads(jvm.ask("truth"))
        staged = [it for it in threads if it["name"] in ("cause", "victim")]
        return {it["id"]: [frame["line"] for frame in it["frames"][1:]] for it in staged}

    def is_still():
        before = places()
        jvm.settle()
        return before and before == places()

    return lambda: wait_until(is_still, "the hang is whole")


@pytest.mark.parametrize(("jdk", "age"), PAIRS)
@pytest.mark.parametrize("scene", ANSWERS)
def test_the_verdict_names_the_cause_live_and_from_a_core(scene, jdk, age):
    with start(jdk, age, scene, QUICK_START) as jvm:
        assert_answer(jvm, ANSWERS[scene], all_waiting(jvm))


@pytest.mark.parametrize(("jdk", "age"), PAIRS)
def test_a_request_is_found_by_its_trace_and_shown_only_on_request(jdk, age):
    with start(jdk, age, "slowQueriesAndLeak", QUICK_START) as jvm:
        all_waiting(jvm)()
        causes, victims = cast(jvm)
        commands = ["why", "why --json", "locks", "--all", "--json", "--group"]
        plain = SHELL.session(jvm, [f"vthreads {it}" for it in commands])
        commands = ["--context --json", "--about trace-42 --json", "why --context", "why --json"]
        listed, about, why, records = SHELL.session(jvm, [f"vthreads {it}" for it in commands])
    for result in plain:
        assert "trace-" not in result.ok().stdout
    for result in [*plain, listed, why]:
        assert "hunter2" not in result.ok().stdout + result.stderr
    traces = {it["id"]: it["context"]["trace"] for it in listed.records("thread") if it["context"]}
    assert sorted(traces) == sorted(causes + victims)
    assert sorted(traces.values()) == sorted(f"trace-{n}" for n in range(63))
    assert [traces[it["id"]] for it in about.ok().records("thread")] == ["trace-42"]
    for holder in causes:
        assert re.search(f'#{holder} serves .*trace="{traces[holder]}"', why.stdout)
    pool = records.records("bottleneck")[0]["resources"][0]
    figures = [pool[it] for it in ("name", "capacity", "in_use")]
    assert (figures, sorted(pool["owners"])) == (["orders-db", 4, 4], causes)


@pytest.mark.parametrize(
    ("jdk", "age", "workers", "looks"),
    [("21", "older", 6, 15), ("25", "newest", 0, 15)]
    + [
        pytest.param(*case, 500, marks=pytest.mark.full)
        for case in [
            ("21", "older", 6),
            ("21", "newest", 0),
            ("25", "older", 0),
            ("25", "newest", 6),
        ]
    ],
)
def test_a_healthy_service_whose_pools_are_all_full_gets_no_finding(jdk, age, workers, looks):
    complete, kinds = 0, set()
    with Jvm(jdk, "BusyService", "-Xmx128m", args=[workers], libraries=age) as jvm:
        for _ in range(looks):
            rounds = int(jvm.ask("rounds"))
            wait_until(lambda last=rounds: int(jvm.ask("rounds")) > last + 50, "the load goes on")
            result = SHELL.run(jvm, "vthreads why --json --fail-on hung")
            assert result.records("finding") == []
            assert result.status in (0, 3), result.stderr
            complete += result.status == 0
            kinds |= {it["kind"] for it in result.records("bottleneck")}
    print(f"{complete} of {looks} looks were complete")
    assert complete >= 0.95 * looks
    assert kinds >= {"pool", "executor", "queue"}, "the service must really be saturated"
