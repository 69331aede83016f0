"""`vthreads why` on hangs through the JDK's pools, queues, sockets and processes."""

import re

import pytest

from harness import GDB, LLDB, SHELL, Jvm, named, wait_until
from incidents import assert_answer, bottleneck, cast, proven, suspected, until_reported
from planting import field, replaced

PEER = r"input from 127\.0\.0\.1:{port}\b"

# The method of Incidents.java, and its right answer.
ANSWERS = {
    "subtasksInOwnPool": proven("deadlock", "every worker of .* in its own queue", "another pool"),
    "loopAwaitsItsOwnReply": suspected("deadlock", "the only worker of .* in its own queue"),
    "latchOfQueuedTasks": suspected(
        "deadlock", "the only worker of .* in its own queue", "count 3"
    ),
    "taskAwaitsItsOwnExecutor": suspected("deadlock", "end of its own executor", "5,000 s"),
    "workerClosesItsOwnPool": proven("deadlock", "end of its own executor"),
    "initialiserAwaitsForkJoin": suspected("deadlock", r"initializer of class Incidents\$Prices"),
    "consumerFillsItsOwnQueue": suspected("deadlock", "only consumer of .*Journal.lines.* putting"),
    "consumerOffersAgainAndAgain": suspected("deadlock", "only consumer of .* putting"),
    "writerIsItsPipesOnlyReader": suspected("deadlock", "only consumer of .*PipedInputStream"),
    "consumerDied": suspected("orphaned", "nobody alive takes from .*Journal.lines"),
    "permitsLeaked": suspected("orphaned", "nobody alive holds a permit of .*Gate.permits"),
    "holdersWantSecondPermit": suspected("deadlock", "every holder of a permit .* for another"),
    "lockLeftByHomeMadeWorker": suspected("abandoned-lock", "went back to its pool"),
    "callbackBehindHomeMadeWorker": suspected("deadlock", "waits for itself"),
    "callbackAwaitsLaterReply": suspected("deadlock", "waits for itself"),
    "callbackAwaitsItsOwnLatch": suspected("deadlock", "waits for itself"),
    "ownerAwaitsStaleEntry": bottleneck("lock", "future .* no thread was found to signal"),
    "homeMadePoolTwice": suspected(
        "deadlock", "waits for itself", "at Incidents.OneConnection.lease"
    ),
    "queueAsPoolTwice": bottleneck("queue", "Shelf.spare.* waits for it again"),
    "workersSelectOnce": bottleneck("executor", "2 of 2 workers busy", "input from a socket"),
    "latchOpensNextWeek": bottleneck("latch", "3 threads wait", "has yet to start", "is due"),
    "queueDrainedOnDemand": bottleneck("queue", "3 threads wait for room"),
    "staticPoolAwaitsPeer": bottleneck("notification", "3 threads wait", PEER),
    "selectorAwaitsItsOwnWrite": suspected("deadlock", "waits for itself"),
    "handlerSelectsAgain": bottleneck("socket", "1 thread waits for input", "shakeHands"),
    "homeMadePoolLeaked": bottleneck("executor", "no thread was found to signal .*giveBack"),
    "ownerAwaitsPermitOfNobody": bottleneck("lock", "semaphore .* no holder was found"),
    "readerWantsToWrite": suspected("deadlock", "StampedLock.* not reentrant"),
    "workersAwaitPeer": bottleneck("executor", "7 threads wait", "3 of 3 workers busy", PEER),
    "ownerAwaitsPeer": bottleneck("lock", "4 threads wait", PEER, r"at Incidents\.ask\("),
    "ownerAwaitsClient": bottleneck("lock", "2 threads wait", "input from any client"),
    "twoDeadPeers": bottleneck("socket", "30 threads .*:{port-a}", "20 threads .*:{port-b}"),
    "ownerWritesToFullPipe": bottleneck("monitor", "class Incidents", "is writing to service.log"),
    "childOutputUnread": bottleneck("process", r"child process \d+, whose output nobody reads"),
    "computesCross": proven("deadlock", "key a of ConcurrentHashMap .* Incidents.CACHE", "compute"),
    "exitUnderLock": proven("deadlock", "the JVM is exiting", "System.exit"),
    "hookAwaitsLatch": bottleneck("exit", "the JVM is exiting.* shutdown hook #.* for latch"),
}
JDKS = [
    "21",
    "25",
    "openj9",
    *(pytest.param(it, marks=pytest.mark.full) for it in ("26", "27", "28")),
]


@pytest.mark.parametrize("jdk", JDKS)
@pytest.mark.parametrize("scene", ANSWERS)
def test_the_verdict_names_the_cause_live_and_from_a_core(scene, jdk):
    with Jvm(jdk, "Incidents", args=[scene]) as jvm:
        assert_answer(jvm, ANSWERS[scene])


@pytest.mark.parametrize("jdk", JDKS)
def test_threads_that_spin_on_every_carrier_hold_up_the_queued_and_the_overdue(jdk):
    with Jvm(jdk, "Incidents", args=["carriersSpin"]) as jvm:

        def ready():
            until_reported(jvm, "carriers")()
            wait_until(
                lambda: SHELL.run(jvm, "vthreads").stdout.count("for a carrier]") == 2, "due"
            )

        assert_answer(jvm, bottleneck("carriers", "every carrier busy, and 2 threads"), ready)


@pytest.mark.parametrize("jdk", JDKS)
def test_the_thread_that_keeps_the_jvm_alive_is_named(jdk):
    with Jvm(jdk, "Lingers") as jvm:
        jvm.settle()
        keeper = named(SHELL.run(jvm, "vthreads --platform --json").ok().records("thread"), "cause")
        assert keeper["daemon"] is False
        answer = bottleneck("exit", "`main` has ended, and .* keeps the JVM alive", "shut its")
        assert_answer(jvm, answer, until_reported(jvm, "exit"), ([keeper["id"]], []))


@pytest.mark.parametrize(("jdk", "kind"), [("21", "lock"), ("25", "monitor")])
def test_a_reader_in_an_endless_loop_has_not_abandoned_its_streams_lock(jdk, kind):
    with Jvm(jdk, "Incidents", args=["closeAwaitsPendingRead"]) as jvm:
        assert_answer(jvm, bottleneck(kind, "1 thread waits"))


@pytest.mark.parametrize("jdk", JDKS)
def test_a_cycle_that_a_futures_own_timeout_will_break_is_no_finding(jdk):
    with Jvm(jdk, "Incidents", args=["subtaskWithOrTimeout"]) as jvm:
        jvm.truth()
        result = SHELL.run(jvm, "vthreads why --json --fail-on hung").ok()
    assert [it["kind"] for it in result.records("observation")] == ["timed-cycle"]


def test_borrowers_that_try_again_and_again_are_not_idle():
    with Jvm("25", "Incidents", args=["borrowersRetry"]) as jvm:
        jvm.truth()
        [verdict] = SHELL.run(jvm, "vthreads why --json").ok().records("verdict")
    assert (verdict["outcome"], verdict["unexplained"]) == ("held-up", 3)


def test_a_long_chain_is_blamed_on_its_head():
    with Jvm("25", "Incidents", args=["longChain"]) as jvm:
        assert_answer(jvm, bottleneck("lock", "3,000 threads are held up"))


@pytest.mark.parametrize("frontend", [GDB, LLDB], ids=str)
def test_a_debugger_gives_the_shells_answer(frontend):
    with Jvm("25", "Incidents", args=["workersAwaitPeer"]) as jvm:
        jvm.truth()
        expected = SHELL.run(jvm, "vthreads why").ok().stdout
        assert frontend.run(jvm, "vthreads why").ok().stdout == expected


@pytest.mark.parametrize("jdk", JDKS)
def test_a_wait_that_is_not_understood_is_counted_and_named_by_its_field(jdk):
    with Jvm(jdk, "Incidents", args=["unknownWait"]) as jvm:
        jvm.truth()
        records, text = SHELL.session(jvm, ["vthreads why --json", "vthreads why"])
    [verdict] = records.ok().records("verdict")
    assert (verdict["outcome"], verdict["findings"], verdict["unexplained"]) == ("held-up", 0, 3)
    assert text.stdout.startswith("Not clear:")
    assert re.search(
        r"3 threads.*\(java.util.ArrayDeque in Incidents\$Mailbox.letters", text.stdout
    )


@pytest.mark.parametrize(
    "scene", ["permitLostInLine", "windowNeverOpens", "retriesLeakTheirLeases"]
)
def test_those_who_wait_for_a_lost_signal_are_neither_idle_nor_to_blame(scene):
    with Jvm("25", "Incidents", args=[scene]) as jvm:
        jvm.truth()
        records, text = SHELL.session(jvm, ["vthreads why --json", "vthreads why"])
    [verdict] = records.ok().records("verdict")
    assert (verdict["findings"], verdict["unexplained"]) == (0, 3)
    assert re.search("Perhaps a lost signal: .* 3 waiting threads", text.stdout), text.stdout


@pytest.mark.parametrize("jdk", JDKS)
def test_idle_pools_are_clear_and_the_tree_folds_them(jdk):
    with Jvm(jdk, "Incidents", args=["allIdle"]) as jvm:
        jvm.truth()
        commands = ["vthreads why --json", "vthreads why", "vthreads tree --platform --json"]
        records, text, tree = SHELL.session(jvm, commands)
    [verdict] = records.ok().records("verdict")
    assert (verdict["outcome"], verdict["unexplained"]) == ("clear", 0), text.stdout
    assert text.stdout.startswith("No hang found:")
    assert 187 in [it["count"] for it in tree.records("branch") if it["kind"] == "pool"]


@pytest.mark.parametrize("jdk", JDKS)
def test_a_main_that_joins_itself_on_purpose_is_idle(jdk):
    with Jvm(jdk, "Incidents", args=["mainStays"]) as jvm:
        jvm.truth()
        [verdict] = SHELL.run(jvm, "vthreads why --json").ok().records("verdict")
    assert verdict["outcome"] == "clear"


def test_lists_groups_and_locks_say_what_threads_wait_for():
    with Jvm("25", "Incidents", args=["twoDeadPeers"]) as jvm:
        jvm.truth()
        peers = [f"127.0.0.1:{jvm.ask(it)}" for it in ("port-a", "port-b")]
        causes, _ = cast(jvm)
        commands = [
            "vthreads --json",
            f"vthreads --json --about {peers[0]}",
            "vthreads locks --json",
        ]
        listed, about, locks, group = SHELL.session(jvm, [*commands, "vthreads --group"])
    names = ("cause", "other")
    waits = [it["waits_for"] for it in listed.ok().records("thread") if it["name"] in names]
    assert [it["peer"] for it in waits] == [peers[0]] * 30 + [peers[1]] * 20
    assert {it["kind"] for it in waits} == {"socket"}
    assert [it["id"] for it in about.ok().records("thread")] == causes
    sockets = [it for it in locks.ok().records("wait") if it["kind"] == "socket"]
    assert [(it["peer"], len(it["waiters"])) for it in sockets] == [(peers[0], 30), (peers[1], 20)]
    assert re.search(f"30 .*{peers[0]}.*\n?.*20 .*{peers[1]}", group.ok().stdout), group.stdout


def test_a_blocked_write_is_not_just_runnable_and_is_found_by_its_os_id():
    with Jvm("25", "Incidents", args=["ownerWritesToFullPipe"]) as jvm:
        jvm.truth()
        writer = named(SHELL.run(jvm, "vthreads --platform --json").ok().records("thread"), "cause")
        with open(f"/proc/{jvm.pid}/task/{writer['os_tid']}/comm") as name:
            assert name.read() == "cause\n"
        for form in (str, hex):
            [line] = re.findall(
                "cstack 0x.*", SHELL.run(jvm, f"vthreads --tid {form(writer['os_tid'])}").stdout
            )
            assert "writing to service.log" in line
    assert (writer["waits_for"]["kind"], writer["daemon"]) == ("file", True)


def test_a_cyclic_task_queue_gives_a_warning_and_the_rest_of_the_answer():
    with Jvm("25", "Incidents", args=["workersAwaitPeer"]) as jvm:
        core = jvm.kernel_core()
        [before] = SHELL.run(core, "vthreads why --json").ok().records("bottleneck")
        queue = field(core, before["resources"][0]["address"], "workQueue")
        first = field(core, field(core, queue, "head"), "next")
        second = field(core, first, "next")
        # The heap lies below 4 GiB, so a compressed reference is the address itself.
        with replaced(core, second, "<I", int(field(core, second, "next"), 16), int(first, 16)):
            result = SHELL.run(core, "vthreads why --json")
    assert result.status == 3
    assert "some of an executor's tasks are missing" in result.stderr
    assert result.records("bottleneck")[0]["threads"] == before["threads"]
