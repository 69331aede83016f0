"""`vthreads why`, `locks` and `tree`, and the locks in `cstack`, on programs that really hang."""

import contextlib
import functools

import pytest

from harness import GDB, LLDB, SHELL, Jvm, jdks, named, wait_until
from planting import field, peek, planted, replaced

PINNERS = {"pinner-0", "pinner-1"}
CLASS_USERS = {"initialiser", "class-user"}
MONITORS_PIN = ["21", "openj9"]
ALL = ["21", "25", "openj9"]

# The method of Hangs.java, the JDKs on which it hangs, and each finding: kind, proven, threads.
SCENARIOS = {
    "takerWithoutCarrier": (MONITORS_PIN, [("starvation", True, {"taker", *PINNERS})]),
    "permitWithoutCarrier": (MONITORS_PIN, [("starvation", True, {"taker", *PINNERS})]),
    "ownerWithoutCarrier": (MONITORS_PIN, [("starvation", True, {"owner", *PINNERS})]),
    "ownerAsleep": (MONITORS_PIN, [("starvation", True, {"owner", *PINNERS})]),
    "latchWithoutCarrier": (MONITORS_PIN, [("starvation", False, {"helper", *PINNERS})]),
    "ceiling": (MONITORS_PIN, [("starvation", False, {f"client-{n}" for n in range(6)})]),
    "initialiserJoins": (ALL, [("starvation", True, {"helper", *CLASS_USERS})]),
    "initialiserAwaitsFuture": (ALL, [("starvation", False, {"helper", *CLASS_USERS})]),
    "initialiserChain": (["25"], [("starvation", True, {"owner", *CLASS_USERS})]),
    "initialiserReads": (["25"], [("starvation", False, CLASS_USERS)]),
    "monitorDeadlock": (ALL, [("deadlock", True, {"left", "right"})]),
    "assorted": (
        ALL,
        [
            ("deadlock", True, {"mixed-a", "mixed-b"}),
            ("deadlock", True, {"locks-virtual", "locks-platform"}),
            ("deadlock", True, {"upgrade-a", "upgrade-b"}),
            ("deadlock", True, {"joins-virtual", "joined-virtual"}),
            ("deadlock", True, {"joins-platform", "joined-platform"}),
            ("deadlock", True, {"signalled", "signaller"}),
            ("deadlock", True, {"gets-future", "runs-future"}),
            ("deadlock", True, {"closes-executor", "in-executor"}),
            ("abandoned-lock", True, {"ended-virtual"}),
            ("abandoned-lock", True, {"ended-platform"}),
            ("abandoned-lock", False, {"pool-worker"}),
            ("abandoned-lock", False, {"fork-join-worker"}),
            ("lost-wakeup", False, {"forgotten-virtual"}),
            ("lost-wakeup", False, {"forgotten-platform"}),
        ],
    ),
    "completableFutures": (ALL, [("deadlock", False, {"joins-stage", "computes"})]),
    "contention": (ALL, []),
    "pinnedForNow": (MONITORS_PIN, []),
    "pinnedOnQueue": (MONITORS_PIN, []),
}


def start_scenario(jdk, scenario):
    """From Java 24, OpenJ9's monitors pin only on request."""
    asks = jdk == "openj9" and SCENARIOS[scenario][0] is MONITORS_PIN
    flags = ["-XX:-YieldPinnedVirtualThreads"] if asks and jdks.jdk(jdk).feature >= 24 else []
    if flags and scenario == "ceiling":
        pytest.skip("from Java 24 the scheduler adds no carrier for one that is in Object.wait")
    return Jvm(jdk, "Hangs", *flags, args=[scenario])


@pytest.fixture(scope="module")
def hung():
    """`hung(jdk, scenario)`: a live JVM at rest, which the tests share."""
    with contextlib.ExitStack() as cleanup:

        @functools.cache
        def start(jdk, scenario):
            jvm = cleanup.enter_context(start_scenario(jdk, scenario))
            jvm.truth()
            return jvm

        yield start


def why(target, frontend=SHELL, options=""):
    return frontend.run(target, f"vthreads why --json {options}").ok()


def assert_findings(result, truth, expected):
    names = {thread["id"]: thread["name"] for thread in truth}
    found = [
        (finding["kind"], finding["proven"], sorted(names[id] for id in finding["threads"]))
        for finding in result.records("finding")
    ]
    assert sorted(found) == sorted((kind, proven, sorted(who)) for kind, proven, who in expected)


def ids(truth, prefix):
    return sorted(thread["id"] for thread in truth if thread["name"].startswith(prefix))


@pytest.mark.parametrize(
    ("scenario", "jdk"),
    [
        *((name, jdk) for name, (vms, _) in SCENARIOS.items() for jdk in vms),
        # Waiting for a class holds no carrier from JDK 26 on, so those scenarios don't hang there.
        *(
            pytest.param(name, jdk, marks=[] if jdk == "27" else pytest.mark.full)
            for name in ("assorted", "completableFutures", "contention")
            for jdk in ("26", "27", "28")
        ),
    ],
)
def test_a_finding_names_exactly_the_guilty_threads_live_and_from_a_core(scenario, jdk):
    expected = SCENARIOS[scenario][1]
    with start_scenario(jdk, scenario) as jvm:
        truth = jvm.truth()
        live = why(jvm)
        assert_findings(live, truth, expected)
        if not jvm.jdk.openj9:
            assert_findings(SHELL.run(jvm, "why --no-block --json").ok(), truth, expected)
        if expected:
            stuck = [id for finding in live.records("finding") for id in finding["stuck"]]
            assert sorted(set(stuck) & {thread["id"] for thread in truth}) == ids(
                truth, "bystander"
            )
        assert_findings(why(jvm.kernel_core()), truth, expected)


@pytest.mark.parametrize("frontend", [GDB, LLDB], ids=lambda frontend: frontend.name)
def test_a_debugger_gives_the_same_verdict(hung, frontend):
    jvm = hung("25", "assorted")
    assert_findings(why(jvm, frontend), jvm.truth(), SCENARIOS["assorted"][1])


def marks(jvm, name):
    """The locks that `cstack` marks in a thread's stack, each with its frame's method."""
    command = f"cstack --json --id {named(jvm.truth(), name)['id']}"
    [thread] = SHELL.run(jvm, command).ok().records("thread")
    return [
        (frame["method"], mark) for frame in thread["frames"] for mark in frame.get("locks", [])
    ]


def sweep(*values):
    return pytest.param(*values, marks=pytest.mark.full)


LOCKING_MODES = [
    ("21", "-XX:LockingMode=0"),
    ("21", "-XX:LockingMode=2"),
    ("25", "-XX:LockingMode=1"),
    ("25", "-XX:LockingMode=2"),
    ("25", "-XX:+UseCompactObjectHeaders"),
    ("27", ""),
    ("openj9", "-Xlockword:mode=minimizeFootprint"),
    sweep("openj9", "-XX:+GlobalLockReservation"),
    sweep("openj9", "-Xnocompressedrefs"),
    sweep("openj9", "-Xgcpolicy:balanced"),
    sweep("21", "-XX:LockingMode=1"),
    sweep("25", "-XX:LockingMode=0"),
    sweep("25", "-XX:+UseObjectMonitorTable"),
    sweep("25", "-XX:-UseCompressedOops"),
    sweep("25", "-XX:+UseCompactObjectHeaders -XX:+UseZGC"),
    sweep("25", "-XX:+UseZGC"),
    sweep("25", "-XX:+UseShenandoahGC"),
    sweep("25", "-XX:+UseParallelGC"),
    sweep("26", ""),
    sweep("27", "-XX:-UseCompactObjectHeaders -XX:-UseObjectMonitorTable"),
    sweep("27", "-XX:+UseZGC"),
    sweep("28", ""),
    sweep("28", "-XX:-UseCompactObjectHeaders"),
]
UNLOCK = ["-XX:+UnlockExperimentalVMOptions", "-XX:+UnlockDiagnosticVMOptions"]


@pytest.mark.parametrize(("jdk", "flags"), LOCKING_MODES)
def test_a_monitors_owner_is_known_in_every_locking_mode_before_and_after_a_collection(jdk, flags):
    if "minimizeFootprint" in flags and jdks.jdk(jdk).feature >= 24:
        # An early OpenJ9 for Java 25 crashes as it unmounts a thread whose lock has no lock word.
        flags += " -XX:-YieldPinnedVirtualThreads"
    with Jvm(jdk, "Hangs", *UNLOCK, *flags.split(), args=["monitorDeadlock"]) as jvm:
        for _ in range(2):
            truth = jvm.truth()
            assert_findings(why(jvm), truth, SCENARIOS["monitorDeadlock"][1])
            # `why` would fall back on the frames, but this owner is the VM's own record.
            assert marks(jvm, "left")[0][1]["owner"] == named(truth, "right")["id"]
            jvm.ask("gc")


def test_an_owner_that_the_jvm_does_not_track_is_found_through_its_frames():
    with Jvm("25", "Hangs", "-Djdk.trackAllThreads=false", args=["monitorDeadlock"]) as jvm:
        truth = jvm.truth()
        assert_findings(why(jvm), truth, SCENARIOS["monitorDeadlock"][1])


@pytest.mark.parametrize(
    ("jdk", "flags"),
    [(jdk, "") for jdk in ["8", "11", "17", *ALL]]
    + [sweep("8", "-XX:BiasedLockingStartupDelay=0")]
    + [sweep(*getattr(mode, "values", mode)) for mode in LOCKING_MODES],
)
def test_deadlocks_of_platform_threads_are_found_on_every_jdk(jdk, flags):
    expected = [
        ("deadlock", True, {"holds-monitor", "holds-lock"}),
        ("deadlock", True, {"initialises-egg", "initialises-hen"}),
        ("deadlock", True, {"first-reader", "writer", "second-reader"}),
    ]
    with Jvm(jdk, "PlatformHangs", *(UNLOCK if flags else []), *flags.split()) as jvm:
        truth = jvm.truth()
        assert_findings(why(jvm), truth, expected)
        assert_findings(why(jvm.kernel_core()), truth, expected)


def test_starvation_names_the_lock_its_taker_and_each_pinned_carrier_with_its_frame(hung):
    jvm = hung("21", "takerWithoutCarrier")
    truth = jvm.truth()
    result = why(jvm)
    [finding] = result.records("finding")
    for name in PINNERS:
        link = named(finding["chain"], name)
        assert link["carrier"]["name"] == named(truth, name)["description"].rpartition("@")[2]
        assert (link["pinned"], link["pinned_at"]["method"]) == ("monitor", "pinWhile")
        lock = finding["resources"][link["waits_for"]]
        assert (lock["owners"], lock["next"]) == ([], named(truth, "taker")["id"])
    [scheduler] = result.records("scheduler")
    figures = [scheduler[field] for field in ("parallelism", "ceiling", "pinned", "queued")]
    assert figures == [2, 6, 2, 4]

    text = SHELL.run(jvm, "vthreads why").ok().stdout
    assert text.startswith("Starvation (proven): every carrier is pinned, waiting for #")
    for phrase in (
        lock["address"],
        f"#{lock['next']} was woken",
        "in Hangs.pinWhile(",
        "Usual cure:",
    ):
        assert phrase in text
    assert all(named(finding["chain"], name)["carrier"]["name"] in text for name in PINNERS)


def test_the_ceiling_is_named_with_the_monitor_and_the_threads_that_cannot_run(hung):
    text = SHELL.run(hung("21", "ceiling"), "vthreads why").ok().stdout
    for phrase in (
        "(suspected)",
        "ceiling of 6 carriers",
        "Hangs$ConnectionPool",
        "3 threads, such",
    ):
        assert phrase in text


def test_a_scheduler_that_may_add_no_carrier_is_at_its_ceiling_too():
    with Jvm("21", "Hangs", "-Dceiling=2", args=["ceiling"]) as jvm:
        truth = jvm.truth()
        assert_findings(why(jvm), truth, [("starvation", False, {"client-0", "client-1"})])


def test_the_verdict_does_not_count_ended_threads(hung):
    jvm = hung("25", "assorted")
    listing = SHELL.run(jvm, "vthreads --json --platform").ok().records("thread")
    [verdict] = why(jvm).records("verdict")
    assert [verdict[it] for it in ("findings", "threads", "outcome")] == [14, len(listing), "hung"]


def test_filters_and_limits_choose_among_the_findings(hung):
    jvm = hung("25", "assorted")
    chosen = why(jvm, options="--name upgrade-a")
    assert_findings(chosen, jvm.truth(), [("deadlock", True, {"upgrade-a", "upgrade-b"})])
    assert "the filters leave out 13 findings" in chosen.stderr
    text = SHELL.run(jvm, "vthreads why --limit 1").ok().stdout
    assert text.count("Usual cure:") == 1
    assert "13 more not shown" in text


@pytest.mark.parametrize(
    ("jdk", "scenario", "kind", "prefix"),
    [
        ("25", "contention", "timed-cycle", "patient"),
        ("25", "slowRelease", "wakeup-pending", "next"),
        ("21", "pinnedForNow", "carriers-blocked", "pinner"),
        ("21", "pinnedOnQueue", "carriers-blocked", "pinner"),
    ],
)
def test_what_will_end_by_itself_is_only_observed(hung, jdk, scenario, kind, prefix):
    jvm = hung(jdk, scenario)
    [observation] = why(jvm).records("observation")
    assert (observation["kind"], sorted(observation["threads"])) == (kind, ids(jvm.truth(), prefix))
    assert SHELL.run(jvm, "vthreads why").ok().stdout.startswith("Not clear: no hang is proven")


def test_a_listing_tells_queued_threads_from_running_ones(hung):
    jvm = hung("21", "pinnedForNow")
    queued = len(ids(jvm.truth(), "bystander"))
    assert SHELL.run(jvm, "vthreads").ok().stdout.count("[waits for a carrier]") == queued
    assert f"{queued} waiting for a carrier" in SHELL.run(jvm, "vthreads --group").ok().stdout


@pytest.mark.parametrize("jdk", ALL)
@pytest.mark.parametrize("snapshots", [40, pytest.param(500, marks=pytest.mark.full)])
def test_a_healthy_program_under_load_gets_no_finding(jdk, snapshots):
    incomplete = []
    with Jvm(jdk, "Healthy") as jvm:
        for _ in range(snapshots):
            rounds = int(jvm.ask("rounds"))
            wait_until(lambda last=rounds: int(jvm.ask("rounds")) > last + 100, "the load goes on")
            result = SHELL.run(jvm, "vthreads why --json")
            # A snapshot in the middle of a collection may be partial.
            assert result.status in (0, 3), result.stderr
            assert result.records("finding") == []
            if result.status == 3:
                incomplete.append(result.stderr)
            else:
                assert result.records("verdict")[0]["threads"] > 100
    assert len(incomplete) <= snapshots // 20, "at least 95% of the looks must be complete"


def test_a_woken_thread_that_waits_for_the_jdks_timer_has_lost_no_wakeup():
    opened = (f"--add-opens=java.base/java.{it}=ALL-UNNAMED" for it in ("lang", "util.concurrent"))
    with Jvm("21", "Scheduling", *opened) as jvm:
        jvm.settle()
        assert why(jvm).records("finding") == []
        [thread] = SHELL.run(jvm, "vthreads --json --frame VirtualThread.cancel").records("thread")
        assert "latch 0x" not in SHELL.run(jvm, f"cstack --id {thread['id']}").ok().stdout


@pytest.mark.parametrize("jdk", ALL)
def test_locks_lists_the_most_contended_first_with_owner_and_waiters(hung, jdk):
    jvm = hung(jdk, "contention")
    truth = jvm.truth()
    result = SHELL.run(jvm, "vthreads locks --json").ok()
    busiest, *others = result.records("lock")
    assert (busiest["kind"], busiest["owners"]) == ("lock", ids(truth, "owner"))
    assert len(set(busiest["waiters"])) == 2000
    assert busiest["waiters"][0] == busiest["next"]
    [monitor] = [lock for lock in others if lock["kind"] == "monitor"]
    assert monitor["owners"] == ids(truth, "monitor-owner")
    assert monitor["waiters"] == ids(truth, "monitor-waiter")
    [latch] = [it for it in result.records("wait") if it["kind"] == "latch"]
    assert (latch["kind"], sorted(latch["waiters"])) == ("latch", ids(truth, "bystander"))

    text = SHELL.run(jvm, "vthreads locks --name ^owner").ok().stdout
    assert f"2,000 waiters for lock {busiest['address']} (ReentrantLock), held by" in text
    assert "monitor" not in text


@pytest.mark.parametrize("jdk", ALL)
def test_the_waiters_of_a_completable_future_are_counted_under_that_future(hung, jdk):
    jvm = hung(jdk, "completableFutures")
    crowd = SHELL.run(jvm, "vthreads locks --json").ok().records("wait")[0]
    assert (crowd["class"], len(crowd["waiters"])) == (
        "java.util.concurrent.CompletableFuture",
        2000,
    )
    [waiter] = SHELL.run(jvm, f"cstack --json --id {crowd['waiters'][7]}").ok().records("thread")
    [mark] = waiter["frames"][0]["locks"]
    assert (mark["kind"], mark["address"]) == ("future", crowd["address"])
    assert "may yet complete the future" in SHELL.run(jvm, "vthreads why").ok().stdout


def test_a_wait_is_told_in_the_words_of_source_code(hung):
    jvm = hung("25", "completableFutures")
    text = SHELL.run(jvm, "vthreads locks --platform --name 'on-array|the-jdk'").ok().stdout
    assert "(int[])" in text
    assert '"in-the-jdk" waits at java.util.concurrent.Semaphore.acquireUninterruptibly' in text


def test_an_owner_at_work_is_no_hang_and_is_shown_with_its_place(hung):
    jvm = hung("25", "monitorContention")
    owner = f'#{named(jvm.truth(), "owner")["id"]} "owner"'
    text = SHELL.run(jvm, "vthreads why").ok().stdout
    assert text.startswith("Held up: 2,000 threads wait for monitor")
    assert f"{owner} sleeps\n      at Hangs.lambda$monitorContention" in text
    assert why(jvm).records("finding") == []


@pytest.mark.parametrize("jdk", ALL)
def test_cstack_marks_the_frames_that_hold_and_wait_for_locks(hung, jdk):
    jvm = hung(jdk, "monitorDeadlock")
    truth = jvm.truth()
    (_, waits), (method, holds) = marks(jvm, "left")
    (_, other_waits), (_, other_holds) = marks(jvm, "right")
    assert (waits["relation"], holds["relation"]) == ("waits-for", "holds")
    assert method.startswith("lambda$monitor")
    assert (waits["address"], holds["address"]) == (other_holds["address"], other_waits["address"])
    assert waits["owner"] == named(truth, "right")["id"]
    text = SHELL.run(jvm, f"cstack --id {named(truth, 'left')['id']}").ok().stdout
    assert "- waits for monitor 0x" in text
    assert "- holds monitor 0x" in text


@pytest.mark.parametrize("jdk", ALL)
def test_the_tree_folds_equal_scopes_and_a_deadlock_through_one_is_found(jdk):
    with Jvm(jdk, "Scopes") as jvm:
        truth = jvm.truth()
        branches = SHELL.run(jvm, "vthreads tree --json").ok().records("branch")
        leaves = SHELL.run(jvm, r"vthreads tree --frame 'Scopes\.fetch'").ok().stdout
        assert_findings(why(jvm), truth, [("deadlock", True, {"scope-owner", "subtask"})])
    assert [(b["depth"], b["kind"], b["count"], b["threads"]) for b in branches] == [
        (0, "root", 1, 37),
        (1, "executor", 1, 35),
        (2, "virtual-thread", 5, 7),
        (3, "scope", 1, 6),
        (4, "virtual-thread", 3, 1),
        (4, "virtual-thread", 1, 3),
        (5, "scope", 1, 2),
        (6, "virtual-thread", 2, 1),
        (1, "virtual-thread", 1, 2),
        (2, "scope", 1, 1),
        (3, "virtual-thread", 1, 1),
    ]
    examples = [branch["address"] for branch in branches]
    assert len(set(examples)) == len(examples), "no thread is shown under two parents"
    assert leaves.startswith("root: 20 threads\n")
    assert "5 like #" in leaves


@pytest.mark.parametrize("jdk", MONITORS_PIN)
def test_cstack_says_that_a_waiting_thread_gave_up_its_monitor(hung, jdk):
    (_, waits), (method, released) = marks(hung(jdk, "ceiling"), "client-0")
    assert (waits["kind"], waits["address"]) == ("notification", released["address"])
    assert (method, released["relation"], released["owner"]) == ("borrow", "released", None)


@pytest.mark.parametrize("jdk", ALL)
def test_cstack_names_the_owner_of_the_lock_that_a_thread_waits_for(hung, jdk):
    jvm = hung(jdk, "contention")
    [(_, waits)] = marks(jvm, "patient-b")
    assert (waits["kind"], [waits["owner"]]) == ("lock", ids(jvm.truth(), "patient-a"))


def test_odd_names_stay_text():
    with Jvm("25", "Hangs", args=["oddNames"]) as jvm:
        truth = jvm.truth()
        odd = [thread for thread in truth if thread["virtual"]]
        [finding] = why(jvm).records("finding")
        forms = ["vthreads why", "vthreads locks", "vthreads tree", f"cstack --id {odd[0]['id']}"]
        texts = [result.ok().stdout for result in SHELL.session(jvm, forms)]
    assert {link["name"] for link in finding["chain"]} == {thread["name"] for thread in odd}
    assert finding["resources"][0]["class"] == 'Hangs$Renamed\x1bc\n"<b>xyz'
    for text in texts:
        assert "\x1b" not in text
        assert "\u202e" not in text
        assert not [line for line in text.splitlines() if line.startswith(("lines", '"<b>'))]
    assert r'"two\nlines\u202e"' in texts[0]
    assert r'(Hangs$Renamed\u001bc\n"<b>xyz)' in texts[0]


@pytest.fixture(scope="module")
def assorted_core():
    with Jvm("25", "Hangs", args=["assorted"]) as jvm:
        yield jvm.kernel_core()


@pytest.mark.parametrize(
    ("link", "warning"),
    [
        ("tail", "its links form a cycle"),
        ("null", "its links end before its head"),
        ("lock", "it is a java.util.concurrent.locks.ReentrantLock$NonfairSync"),
        ("nowhere", "0x1238"),
    ],
)
def test_a_corrupt_queue_gives_a_warning_and_every_finding(assorted_core, link, warning):
    core = assorted_core
    [lock] = [
        lock
        for lock in SHELL.run(core, "vthreads locks --json").ok().records("lock")
        if lock["owners"] == ids(core.truth(), "locks-virtual")
    ]
    tail = field(core, lock["address"], "tail")
    node = field(core, tail, "prev")
    wrong = {"tail": tail, "null": "0", "lock": lock["address"], "nowhere": "0x1238"}[link]
    # The heap lies below 4 GiB, so a compressed reference is the address itself.
    with replaced(core, node, "<I", int(field(core, node, "prev"), 16), int(wrong, 16)):
        verdict, locks = SHELL.session(core, ["vthreads why --json", "vthreads locks --json"])
    for result in (verdict, locks):
        assert result.status == 3
        assert "the order of a lock's waiters is unknown" in result.stderr
        assert warning in result.stderr
    assert_findings(verdict, core.truth(), SCENARIOS["assorted"][1])
    assert {**lock, "next": None, "waiters": sorted(lock["waiters"])} in locks.records("lock")


def test_a_cycle_in_the_list_of_monitors_gives_a_warning_and_the_finding():
    monitor_in_waiter, next_in_monitor = 32, 128  # As in JDK 25.
    with contextlib.ExitStack() as cleanup:
        jvm = Jvm("25", "Hangs", "-XX:+UseCompactObjectHeaders", args=["monitorDeadlock"])
        core = cleanup.enter_context(jvm).kernel_core()
        for thread in SHELL.run(core, "vthreads --json --name left|right").ok().records("thread"):
            waiter = field(core, thread["vthread"], "objectWaiter")
            monitor = peek(core, waiter + monitor_in_waiter, 8)
            link = int.from_bytes(monitor, "little") + next_in_monitor
            cleanup.enter_context(planted(core, link, 8, lambda _, itself=monitor: itself))
        result = SHELL.run(core, "vthreads why --json")
    assert result.status == 3
    assert "the list of monitors has a cycle" in result.stderr
    assert_findings(result, core.truth(), SCENARIOS["monitorDeadlock"][1])
