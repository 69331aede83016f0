"""`--no-block`: reading a JVM while it runs."""

import collections
import json
import os

import pytest

from harness import GDB, SHELL, Jvm, jweft

ZGC = "-XX:+UseZGC -XX:+IgnoreUnrecognizedVMOptions"
COLLECTORS = [
    ("25", "-XX:+UseG1GC"),
    ("25", ZGC),
    ("21", "-XX:+UseParallelGC"),
    ("21", "-XX:+UseShenandoahGC"),
]
MORE_COLLECTORS = [
    ("21", "-XX:+UseG1GC"),
    ("21", f"{ZGC} -XX:-ZGenerational"),
    ("21", f"{ZGC} -XX:+ZGenerational"),
    ("25", "-XX:+UseParallelGC"),
    ("25", "-XX:+UseShenandoahGC"),
    ("27", "-XX:+UseSerialGC"),
]
# The methods of Bustle.java, innermost first, in which each kind of thread can wait.
WAITS = {
    "swing": [
        [f"{side}{part}" for part in ("Inner", "Middle", "Outer")] for side in ("left", "right")
    ],
    "tenant": [["lodge"]],
    "contender": [["contend"]],
    "giver": [["hand"]],
    "taker": [["take"]],
    "guest": [["visit"]],
    **{f"steady-{depth}": [["steady"] * depth] for depth in range(1, 9)},
}


def bustle(jdk, flags, count=2000, garbage=30):
    return Jvm(jdk, "Bustle", "-Xms128m", "-Xmx128m", *flags.split(), args=[count, garbage])


def alive(jvm):
    return set(map(int, jvm.ask("alive").split()))


def check_stack(thread):
    """An unmounted thread must be whole, and where its name says."""
    methods = [it["method"] for it in thread["frames"]]
    own = [it["method"] for it in thread["frames"] if it["class"].startswith("Bustle")]
    own = [it for it in own if not it.startswith("lambda$")]
    assert thread["error"] is None, thread
    if thread["vm_state"] not in ("STARTED", "RUNNABLE", "TERMINATED") or methods:
        assert own in WAITS[thread["name"]], thread
        assert methods[-1] == "run" and "park" in methods[0].lower(), thread


def soak(jvm, reads):
    """Reads the threads and the verdict in turn, and counts what became of the reads."""
    tally = collections.Counter(collections=-int(jvm.ask("collections")))
    for _ in range(reads // 2):
        before = alive(jvm)
        result = SHELL.run(jvm, "vthreads --no-block --json")
        threads = result.records("thread")
        ids = [it["id"] for it in threads]
        assert result.status in (0, 3) and len(ids) == len(set(ids)), result.stderr
        assert before & alive(jvm) <= set(ids)
        # Only a thread that runs in a stop can be caught between two frames.
        for thread in threads:
            if thread["carrier"] is None:
                check_stack(thread)
        verdict = SHELL.run(jvm, "why --no-block --fail-on hung --json")
        if verdict.status == 1 and "between two collections" in verdict.stderr:
            tally["refused"] += 1
        else:
            assert verdict.status in (0, 3) and not verdict.records("finding"), verdict
        tally.update({"reads": 2, "partial": (result.status == 3) + (verdict.status == 3)})
    tally["collections"] += int(jvm.ask("collections"))
    return tally


@pytest.mark.parametrize(("jdk", "flags"), COLLECTORS)
def test_a_busy_jvm_is_read_whole_and_its_deadlock_is_proven(jdk, flags):
    with bustle(jdk, flags) as jvm:
        soak(jvm, 6)
        crossing = sorted(map(int, jvm.ask("deadlock").split()))
        result = SHELL.run(jvm, "why --no-block --fail-on hung --json")
    [finding] = result.records("finding")
    assert (finding["kind"], sorted(finding["threads"])) == ("deadlock", crossing)
    assert finding["proven"] and result.status == 4


@pytest.mark.full
@pytest.mark.parametrize(("jdk", "flags"), COLLECTORS + MORE_COLLECTORS)
def test_a_thousand_reads_between_collections(jdk, flags):
    with bustle(jdk, flags, garbage=200) as jvm:
        tally = soak(jvm, 100)
    print(jdk, flags, dict(tally))
    assert tally["collections"] >= 20 and tally["refused"] <= 10


def test_threads_are_read_in_shares_if_collections_come_too_often_for_all():
    with bustle("25", "-XX:+UseParallelGC -Xmx256m -Xmn12m", count=10_000, garbage=100) as jvm:
        before = alive(jvm)
        collections = int(jvm.ask("collections"))
        threads = SHELL.run(jvm, "vthreads --no-block --json").records("thread")
        tree = SHELL.run(jvm, "vthreads tree --no-block").stdout
        assert int(jvm.ask("collections")) > collections + 4
        throughout = before & alive(jvm)
    ids = [it["id"] for it in threads]
    assert throughout <= set(ids) and len(ids) == len(set(ids))
    for thread in threads:
        if thread["carrier"] is None:
            check_stack(thread)
    assert tree.count("executor 0x") == 1


@pytest.mark.parametrize(("others", "garbage", "reads"), [(0, 0, 25), (10_000, 15, 2)])
def test_a_scope_around_scopes_that_come_and_go_is_there_once(others, garbage, reads):
    flags = ["-XX:+UseParallelGC", "-Xmx128m", "-Xmn8m"]
    with Jvm("25", "RestlessScopes", *flags, args=[others, garbage], preview=True) as jvm:
        for _ in range(reads):
            result = SHELL.run(jvm, "vthreads --no-block --name keeper --json")
            ids = [it["id"] for it in result.records("thread")]
            assert len(ids) == len(set(ids)) == 30, result.stderr


def alive_records(result):
    """Only a stop scans a small heap for the threads that are not alive."""
    records = [it for it in result.ok().records() if it["type"] not in ("warning", "summary")]
    return [it for it in records if it.get("state") not in ("NEW", "TERMINATED")]


@pytest.mark.parametrize("jdk", ["17", "21", "25"])
def test_a_jvm_at_rest_gives_the_same_answers(shapes, jdk):
    jvm = shapes(jdk, "live")
    for words in ("--platform --verbose", "--platform --group", "locks", "why"):
        line = f"vthreads {words} --json"
        stopped, running = map(alive_records, SHELL.session(jvm, [line, f"{line} --no-block"]))
        if words in ("locks", "why"):
            stopped, running = sorted(map(gist, stopped)), sorted(map(gist, running))
        assert running == stopped, words
    line = "vthreads export --format json"
    dumps = [json.loads(it.ok().stdout) for it in SHELL.session(jvm, [line, f"{line} --no-block"])]
    assert timeless(dumps[0]) == timeless(dumps[1])


def gist(record):
    """Who is named, without the order, which follows that in which threads were read."""
    names = ("threads", "stuck", "owners", "waiters")
    named = [sorted(record[it]) for it in names if isinstance(record.get(it), list)]
    return str([record["type"], record.get("kind"), record.get("outcome"), named])


def timeless(value):
    if isinstance(value, dict):
        return {key: timeless(it) for key, it in value.items() if key != "time"}
    return [timeless(it) for it in value] if isinstance(value, list) else value


def test_a_request_is_found_by_its_context():
    with bustle("25", "") as jvm:
        result = SHELL.run(jvm, "vthreads --no-block --about order-3 --context --json")
    threads = result.records("thread")
    assert len(threads) == 250 and {it["name"] for it in threads} == {"steady-3"}
    assert all(it["context"] == {"Bustle.REQUEST": "order-3"} for it in threads)


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("--scan", 1, "only a scan of the heap"),
        ("check", 2, "at one instant"),
        ("export --format hprof -o {folder}/heap", 2, "at one instant"),
        ("export --format core -o {folder}/core", 2, "at one instant"),
    ],
)
def test_what_needs_a_stop_is_refused(shapes, words, status, cause, tmp_path):
    result = SHELL.run(shapes("25", "live"), f"vthreads {words.format(folder=tmp_path)} --no-block")
    assert (result.status, cause in result.stderr) == (status, True), result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("vm", "flags", "cause"),
    [("25", ["-Djdk.trackAllThreads=false"], "doesn't track"), ("openj9", [], "when OpenJ9 moves")],
)
def test_a_jvm_that_cannot_be_read_while_it_runs_is_refused(vm, flags, cause):
    with Jvm(vm, "Drift", *flags) as jvm:
        result = SHELL.run(jvm, "vthreads --no-block")
    assert (result.status, result.stdout) == (1, "") and cause in result.stderr


def test_it_needs_a_pid_in_a_shell(shapes):
    for result in (
        SHELL.run(shapes("25", "kernel"), "vthreads --no-block"),
        jweft("why", "--no-block", "--dump", "/dev/null"),
        GDB.run(shapes("25", "live"), "vthreads --no-block"),
    ):
        assert result.status != 0 and "give --pid alone" in result.stderr
    assert "is no JVM, but it started" in jweft("why", "--no-block", "--pid", os.getpid()).stderr
