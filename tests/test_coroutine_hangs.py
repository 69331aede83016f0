"""`vthreads why` on coroutines that hang, and on healthy ones."""

import json
import re

import pytest

from harness import SHELL, Core, Jvm, named, wait_until
from incidents import bottleneck, proven, suspected

FLAGS = [
    "-XX:TieredStopAtLevel=1",
    "-Dkotlinx.coroutines.scheduler.core.pool.size=3",
    "-Dkotlinx.coroutines.io.parallelism=4",
]
STARVES = "worker of {} waits in runBlocking, for a coroutine that needs that very dispatcher"
# The scene of CoroutineHangs.kt, its right answer, and how many tasks are to blame and held up.
ANSWERS = {
    "mutexes": (proven("deadlock", r"in Ledger\.audit\), held by", "at Ledger.both"), 2, 40),
    "monitorAndMutex": (proven("deadlock", "waits for monitor", "waits for mutex"), 2, 0),
    "receiverCancelled": (suspected("orphaned", r"receives from .*Mailer\.outbox"), 0, 1),
    "starveDefault": (proven("deadlock", STARVES.format('.*"Dispatchers.Default"')), 6, 1),
}
# These are not read from a core too.
MORE_ANSWERS = {
    "mutexesByHand": (suspected("deadlock", "probably held by"), 2, 40),
    "mutexesWithLongTimeout": (suspected("deadlock", "time limit of about 3,600 s"), 2, 40),
    "mutexTwice": (proven("deadlock", "not reentrant"), 1, 0),
    "semaphore": (proven("deadlock", "every holder of a permit"), 2, 0),
    "childWantsParentsMutex": (proven("deadlock", "the children of job"), 2, 0),
    "awaitEachOther": (proven("deadlock", "the result of coroutine", "awaitAll"), 2, 0),
    "futureOfACoroutine": (suspected("deadlock", "waits for future"), 2, 0),
    "receiverOfOneCancelled": (suspected("orphaned", "nobody alive receives"), 0, 1),
    "receiverOfLocalCancelled": (suspected("orphaned", "nobody alive receives"), 0, 1),
    "deferredDropped": (suspected("orphaned", "nothing can complete deferred value"), 0, 1),
    "cancelOutOfReach": (suspected("orphaned", "nothing can complete deferred value"), 0, 2),
    "neverClosed": (suspected("orphaned", "nothing can send to or close", "close the"), 0, 2),
    "mutexThroughFlow": (proven("deadlock", "filled only by", "collecting a flow"), 3, 0),
    "actorAsksItself": (suspected("deadlock", "in its own mailbox"), 1, 0),
    "starveIo": (proven("deadlock", STARVES.format('.*"Dispatchers.IO"')), 8, 1),
    "starveExecutor": (proven("deadlock", STARVES.format("executor .*")), 4, 1),
    "starveSleeper": (proven("deadlock", STARVES.format("executor .*")), 3, 0),
    "eventLoopBlocked": (suspected("deadlock", "the only worker of event loop"), 2, 0),
    "slowHolder": (bottleneck("lock", "5 tasks wait for mutex .* sleeps"), 1, 5),
    "mutexThroughZip": (proven("deadlock", "not reentrant"), 1, 0),
    "mutexBeyondTimeouts": (proven("deadlock", "not reentrant"), 1, 1),
}
HEALTHY = [
    "idle",
    "backPressure",
    "garbageDeadlock",
    "shortTimeout",
    "cancelledLater",
    "flowsAndActors",
    "besideAnotherMutex",
]
FULL = pytest.mark.full
PAIRS = [("21", "older"), ("25", "newest")]


def in_turn(scenes):
    """By default each scene runs once, on the two pairs in turn."""
    return [
        pytest.param(scene, *pair, marks=[] if number % 2 == turn else [FULL])
        for number, scene in enumerate(scenes)
        for turn, pair in enumerate(PAIRS)
    ]


def start(jdk, age, scene, *flags):
    return Jvm(jdk, "CoroutineHangs", *FLAGS, *flags, args=[scene], libraries=age)


def at_rest(jvm):
    """The tasks, once two looks agree."""

    def look():
        jvm.settle()
        return SHELL.run(jvm, "vthreads --async --json").records("task")

    wait_until(lambda: look() == look(), "the coroutines come to rest")
    return look()


def check(target, tasks, answer, blamed, stuck):
    records, text = (
        it.ok() for it in SHELL.session(target, ["vthreads why --json", "vthreads why"])
    )
    first = next(it for it in records.records() if it["type"] in ("finding", "bottleneck"))
    told = (first["type"], first["kind"], first.get("proven"))
    assert told == (answer.record, answer.kind, answer.proven), text.stdout
    assert records.records("verdict")[0]["findings"] == (answer.record == "finding"), text.stdout
    causes, victims = (
        {it["address"] for it in tasks if (it["name"] or "").startswith(role)}
        for role in ("cause", "victim")
    )
    assert (len(causes), len(victims)) == (blamed, stuck)
    assert set(first["tasks"]) == causes and victims <= set(first["stuck_tasks"]), text.stdout
    assert all(re.search(it, text.stdout) for it in answer.phrases), text.stdout
    return first


@pytest.mark.parametrize(
    ("scene", "jdk", "age"),
    [
        *in_turn([*ANSWERS, *MORE_ANSWERS]),
        *((it, "openj9", "newest") for it in ANSWERS),
        *(pytest.param(it, "openj9", "older", marks=FULL) for it in MORE_ANSWERS),
    ],
)
def test_the_hang_is_named(scene, jdk, age):
    with start(jdk, age, scene) as jvm:
        tasks = at_rest(jvm)
        first = check(jvm, tasks, *{**ANSWERS, **MORE_ANSWERS}[scene])
        if scene == "monitorAndMutex":
            threads = [it["id"] for it in json.loads(jvm.ask("truth")) if it["name"] == "cause"]
            assert sorted(first["threads"]) == sorted(threads) and len(threads) == 2
        elif scene in ANSWERS:
            check(jvm.kernel_core(at_rest=False), tasks, *ANSWERS[scene])


@pytest.mark.parametrize(
    ("scene", "jdk", "age"),
    in_turn(HEALTHY),
)
def test_what_only_looks_like_a_hang_is_no_finding(scene, jdk, age):
    with start(jdk, age, scene) as jvm:
        tasks = at_rest(jvm)
        result = SHELL.run(jvm, "vthreads why --json").ok()
        [verdict] = result.records("verdict")
        assert verdict["findings"] == 0, result.stdout
        assert bool(tasks) == (scene != "garbageDeadlock")
        assert bool(result.records("observation")) == (scene == "shortTimeout")
        if scene == "idle":
            # The one is `main`, which the fixture parks.
            assert (verdict["unexplained"], result.records("bottleneck")) == (1, [])


@pytest.mark.parametrize(
    ("jdk", "age"),
    [PAIRS[1], ("openj9", "older"), *(pytest.param(it, "older", marks=FULL) for it in ("8", "21"))],
)
def test_only_waiters_that_no_callback_field_or_scope_would_cancel_are_orphans(jdk, age):
    with start(jdk, age, "cancelledOrNot") as jvm:
        names = {it["address"]: it["name"] or "" for it in at_rest(jvm)}
        assert len({it for it in names.values() if it.startswith("by ")}) == 21
        small = jvm.directory / "small.core"
        SHELL.run(jvm, f"vthreads export --format core --output {small}").ok()
        for target in (jvm, Core(small, jvm.jdk, [])):
            findings = SHELL.run(target, "vthreads why --json").ok().records("finding")
            stuck = [[names[it] for it in found["stuck_tasks"] if names[it]] for found in findings]
            assert stuck == [["victim"]] * 4
            assert {it["kind"] for it in findings} == {"orphaned"}


@pytest.mark.parametrize(("scene", "jdk", "age"), in_turn(["neverClosedInRunBlocking"]))
def test_a_receiver_that_nothing_can_wake_holds_up_its_run_blocking(scene, jdk, age):
    answer = suspected("orphaned", "nothing can send to", r'such as .*"victim" at .*readUnclosed')
    with start(jdk, age, scene) as jvm:
        assert len(check(jvm, at_rest(jvm), answer, 0, 1)["stuck"]) == 1


@pytest.mark.parametrize(("scene", "jdk", "age"), in_turn(["busyCollectors"]))
def test_a_collector_is_idle_only_between_the_values_of_a_stream(scene, jdk, age):
    with start(jdk, age, scene) as jvm:
        at_rest(jvm)
        text = SHELL.run(jvm, "vthreads why --all --fail-on hung").ok().stdout
    for wait in [
        '"emits to itself" waits for the collectors of shared flow',
        '"awaits in its last call" waits for deferred value',
        '"wants one value" is suspended',
        '"wants one callback" waits for an element',
    ]:
        assert wait in text, text


@pytest.mark.parametrize(
    ("scene", "jdk", "age"),
    [*in_turn(["neverClosedNorAwaited"]), pytest.param("lazyChild", *PAIRS[1], marks=FULL)],
)
def test_what_nothing_will_wake_is_not_idle(scene, jdk, age):
    with start(jdk, age, scene) as jvm:
        at_rest(jvm)
        text = SHELL.run(jvm, "vthreads why --all --fail-on hung").ok().stdout
        assert not text.startswith("No hang found")
        assert re.search('"unexplained" (waits for an element|has yet to be started)', text), text


@FULL
def test_code_that_the_compiler_gave_no_line_is_shown_in_its_own_file():
    with start("25", "newest", "blockedAtSynchronized") as jvm:
        at_rest(jvm)
        text = SHELL.run(jvm, "vthreads why").ok().stdout
        assert "invokeSuspend(CoroutineHangs.kt)" in text and "fake.kt" not in text, text
        [task] = SHELL.run(jvm, "vthreads --async --json").ok().records("task")
        assert task["frames"][0]["method"] == "invokeSuspend" and "inline" not in task["frames"][0]


def test_a_suspending_main_is_a_coroutine_that_its_thread_waits_for():
    with Jvm("21", "SuspendingMain", "-ea", libraries="newest") as jvm:
        main, [task] = named(jvm.truth(), "main"), at_rest(jvm)
        assert [it["method"] for it in task["frames"]] == ["main"]
        assert SHELL.run(jvm, f"cstack {task['address']} --json").ok().records("task") == [task]
        [finding] = SHELL.run(jvm, "vthreads why --json").ok().records("finding")
        assert (finding["stuck"], finding["stuck_tasks"]) == ([main["id"]], [task["address"]])
        assert re.match(r"nobody alive receives .*SuspendingMain\.EVENTS", finding["explanation"])


def test_a_very_deep_coroutine_is_folded():
    with start("25", "newest", "deep", "-Dcount=20000") as jvm:
        jvm.settle()
        text = SHELL.run(jvm, "vthreads --async --stacks").ok().stdout
        assert text.startswith("1 task") and len(text.splitlines()) < 300, text[:3000]
        [task] = SHELL.run(jvm, "vthreads --async --json").ok().records("task")
        assert len(task["frames"]) > 20_000


def test_a_large_heap_is_searched_only_after_a_notice_and_only_if_threads_prove_nothing():
    flags = ["-Xmx400m", "-Dballast=160"]
    with start("25", "newest", "monitorAndMutex", *flags) as jvm:
        jvm.settle()
        result = SHELL.run(jvm, "vthreads why").ok()
        assert "Deadlock (proven)" in result.stdout and "was not searched" in result.stderr
    with start("25", "newest", "mutexes", *flags) as jvm:
        jvm.settle()
        result = SHELL.run(jvm, "vthreads why").ok()
        assert "Deadlock (proven)" in result.stdout and "may stand still" in result.stderr


@FULL
def test_cstack_announces_a_trace_for_the_coroutines_that_take_one():
    with start("25", "newest", "starveDefault", "-Xmx400m", "-Dballast=260") as jvm:
        jvm.settle()
        tasks = SHELL.run(jvm, "vthreads --async --json").ok().records("task")
        at = {it["name"]: it["address"] for it in tasks}
        queued, running = (
            SHELL.run(jvm, f"cstack {at[it]}").ok() for it in ("victim", "cause-outer")
        )
    assert "victim" in queued.stdout and "may stand still" in queued.stderr
    assert "cause-outer" in running.stdout and "may stand still" not in running.stderr


@FULL
@pytest.mark.parametrize(("jdk", "looks"), [("21", 200), ("25", 500)])
def test_a_busy_ktor_service_has_no_finding(jdk, looks):
    with Jvm(jdk, "KtorService", libraries="newest") as jvm:
        before, tasks = int(jvm.ask("served")), 0
        for _ in range(looks):
            result = SHELL.run(jvm, "vthreads why --json")
            [verdict] = result.records("verdict")
            assert verdict["findings"] == 0, result.records("finding")
            tasks += verdict["tasks"]
        assert tasks > 10 * looks and int(jvm.ask("served")) > before + looks
