"""Kotlin's coroutines, against what DebugProbes says of the same program."""

import json
import re

import pytest

from harness import SHELL, Jvm, frames_of, jweft, line_of, named, wait_until

SOURCE = "kotlin/Suspended.kt"
QUICK_START = "-XX:TieredStopAtLevel=1"
PAIRS = [
    ("21", "older"),
    ("25", "newest"),
    ("openj9", "newest"),
    pytest.param(("21", "newest"), marks=pytest.mark.full),
    pytest.param(("25", "older"), marks=pytest.mark.full),
    *(pytest.param((it, "newest"), marks=pytest.mark.full) for it in ("8", "11", "17", "27")),
]
# What each coroutine of Suspended.kt waits for.
WAITS = {
    "delay": "delay",
    "timer": "delay",
    "mutex": "lock",
    "semaphore": "semaphore",
    "send": "queue put",
    "receive": "queue take",
    "iterate": "queue take",
    "join": "join",
    "await": "future",
    "deferred": "future",
    "future": "future",
    "await-all": "subtasks",
    "parent": "subtasks",
    "finished-parent": "subtasks",
    "resumed": "executor",
    "queued": "executor",
    "callback": None,
}


def start(jdk, age, *flags, args=()):
    # OpenJ9 drops the source maps of classes unless it is told otherwise.
    flags += ("-Xfuture",) if jdk == "openj9" else ()
    jvm = Jvm(jdk, "Suspended", QUICK_START, *flags, args=args, libraries=age)
    # The sleep of the last thread to start is the last thing to happen.
    wait_until(lambda: any(it["name"] == "blocking" for it in tasks(jvm)), "all have started")
    jvm.settle()
    return jvm


def tasks(target, options=""):
    return SHELL.run(target, f"vthreads --async --json {options}").ok().records("task")


@pytest.fixture(scope="module", params=PAIRS, ids="-".join)
def pair(request):
    return request.param


@pytest.fixture(scope="module")
def jvm(pair):
    # OpenJ9 may collect while it is idle, and its default policy would then move what was listed.
    flags = ["-Xgcpolicy:optthruput", "-Xnocompactgc"] if pair[0] == "openj9" else []
    with start(*pair, *flags) as jvm:
        yield jvm


@pytest.fixture
def listed(jvm):
    """Read anew for each test, since a request to the JVM may cause a collection."""
    return tasks(jvm)


def probed_stacks(probes):
    """The probes keep the garbage alive, and know no frames of a coroutine that is new or runs."""
    suspended = [it for it in probes if it["state"] == "SUSPENDED" and it["name"] != "garbage"]
    return sorted((it["name"], [tuple(frame) for frame in it["frames"]]) for it in suspended)


def own_stacks(records):
    """One whose own code has ended has no frames, and the probes have forgotten it."""
    place = ("class", "method", "file", "line")
    return sorted(
        (it["name"], [tuple(frame[key] for key in place) for frame in it["frames"]])
        for it in records
        if it["state"] == "SUSPENDED" and it["frames"] and it["name"] != "garbage"
    )


def test_stacks_and_states_equal_those_of_the_probes_live_and_from_a_core(pair, listed):
    agent = "-Djdk.attach.allowAttachSelf=true"
    with start(*pair, agent, args=["probes"]) as watched:
        probes = json.loads(watched.ask("probes"))
        assert own_stacks(tasks(watched)) == probed_stacks(probes)
    assert len(probed_stacks(probes)) > 25
    assert own_stacks(listed) == probed_stacks(probes)
    for state, ours in [("CREATED", "NEW"), ("RUNNING", "RUNNING")]:
        theirs = {it["name"] for it in probes if it["state"] == state}
        assert {it["name"] for it in listed if it["state"] == ours} == theirs != set()
    with start(*pair) as doomed:
        assert own_stacks(tasks(doomed.kernel_core(at_rest=False))) == probed_stacks(probes)


def test_what_has_ended_or_is_garbage_is_not_listed(listed):
    assert not {"garbage", "complete", "cancelled"} & {it["name"] for it in listed}


def test_each_says_what_it_waits_for(listed):
    def kind(name):
        wait = named(listed, name)["waits_for"]
        return wait and " ".join(filter(None, [wait["kind"], wait.get("action")]))

    assert {name: kind(name) for name in WAITS} == WAITS
    holders = {"mutex": "holder", "behind-running": "running", "join": "delay", "await": "delay"}
    for waiter, holder in holders.items():
        assert named(listed, waiter)["waits_for"]["holder"] == named(listed, holder)["address"]
    assert all(named(listed, it)["waits_for"]["address"] for it in ("semaphore", "send"))


def test_parents_and_children_are_linked_through_scopes(jvm, listed):
    parent, children = named(listed, "parent"), [named(listed, f"child-{it}") for it in range(3)]
    assert sorted(parent["children"]) == sorted(it["address"] for it in children)
    assert {it["parent"] for it in children} == {parent["address"]} and parent["parent"] is None
    tree = SHELL.run(jvm, "vthreads tree --async --name child").ok().stdout
    shape = r'scope \w+: 4 tasks\n  coroutine \w+ "parent" .*\n    3 like coroutine \w+ "child-.*\n'
    assert re.fullmatch(shape, tree)


def test_a_running_coroutine_has_its_threads_frames_above_its_suspended_callers(jvm, listed):
    running, thread = named(listed, "running"), named(json.loads(jvm.ask("truth")), "single")
    assert running["thread"] == thread["id"]
    *on_thread, caller = frames_of(running)
    assert on_thread == frames_of(thread)[: len(on_thread)]
    assert "blockAfterSuspending" in str(on_thread[-1]) and "stageThreads" in str(caller)


def test_run_blocking_waits_for_its_coroutine(jvm, listed):
    [thread] = SHELL.run(jvm, "vthreads --platform --name ^blocked --json").ok().records("thread")
    assert thread["waits_for"]["address"] == named(listed, "blocking")["address"]


def test_lines_of_inline_functions_are_mapped_in_tasks_and_in_threads(jvm, listed):
    inline = named(listed, "mutex")["frames"][0]["inline"]
    assert (inline["call_line"], inline["file"]) == (line_of(SOURCE, "pay locks"), "Mutex.kt")
    text = SHELL.run(jvm, "vthreads --platform --name ^single --stacks").ok().stdout
    call, inside = line_of(SOURCE, "block calls"), line_of(SOURCE, "await blocks")
    assert f"Suspended.block(Suspended.kt:{call}) [inline Suspended.kt:{inside}]" in text


def test_cstack_agrees_with_the_list_for_every_coroutine(jvm, listed):
    for task in listed:
        [alone] = SHELL.run(jvm, f"cstack {task['address']} --json").ok().records("task")
        for key in ("name", "state", "frames", "waits_for", "parent"):
            assert alone[key] == task[key], (task["name"], key)


@pytest.mark.parametrize(
    "pair", [("25", "newest"), ("openj9", "newest")], ids="-".join, indirect=True
)
def test_cstack_shows_the_variables_of_suspended_frames(jvm, listed, frontend):
    address = named(listed, "mutex")["address"]
    text = frontend.run(jvm, f"cstack {address} --slots").ok().stdout
    assert text.startswith(f'coroutine "mutex" SUSPENDED at {address}\n')
    assert re.search(r'waits for mutex \w+, held by coroutine \w+ "holder"', text)
    assert re.search(r'receipt = \w+ "receipt for Grace"', text)
    assert "long cents = 4000000000" in text
    inlined = SHELL.run(jvm, f"cstack {named(listed, 'flow-in-context')['address']} --slots").ok()
    assert "newContext = " in inlined.stdout and "$i$" not in inlined.stdout


def test_filters_groups_and_exports_take_tasks(jvm, listed, tmp_path):
    assert {it["name"] for it in tasks(jvm, "--frame Till.pay")} == {"holder", "mutex"}
    assert {it["name"] for it in tasks(jvm, "--state new,running")} == {"lazy", "queued", "running"}
    result = SHELL.run(jvm, "vthreads --async --group --json").ok()
    largest = result.records("group")[0]
    assert (largest["kind"], largest["count"], largest["state"]) == ("coroutine", 3, "SUSPENDED")
    assert result.records("summary")[0]["tasks"] == len(listed)
    folded = SHELL.run(jvm, "vthreads export --async --format folded").ok().stdout
    assert sum(int(it.split()[-1]) for it in folded.splitlines()) == len(listed)
    dump = tmp_path / "tasks.json"
    jweft("vthreads", "export", "--async", "--format=json", "--pid", jvm.pid, "--output", dump).ok()
    [root] = json.loads(dump.read_text())["threadDump"]["threadContainers"]
    assert sorted(it["name"] for it in root["threads"]) == sorted(it["name"] for it in listed)


def test_a_small_core_keeps_the_coroutines(jvm, listed, tmp_path):
    core = tmp_path / "small"
    jweft("vthreads", "export", "--format=core", "--pid", jvm.pid, "--output", core).ok()
    assert jweft("vthreads", "--async", "--json", "--core", core).ok().records("task") == listed


def test_coroutines_at_rest_are_no_finding_and_unsought_ones_are_admitted(jvm):
    [verdict] = SHELL.run(jvm, "vthreads why --json").ok().records("verdict")
    assert verdict["findings"] == 0 and verdict["tasks"] > 25
    [verdict] = SHELL.run(jvm, "vthreads why --no-async --json").ok().records("verdict")
    assert verdict["tasks"] == 0
    if not jvm.jdk.openj9:
        assert "coroutines are not sought" in SHELL.run(jvm, "vthreads why --no-block").ok().stderr
        probe = SHELL.run(jvm, "vthreads why --no-block --fail-on hung --json")
        assert probe.status == 3 and probe.records("verdict")[0]["tasks"] == 0
    assert "without --no-block" in SHELL.run(jvm, "vthreads --async --no-block").stderr
