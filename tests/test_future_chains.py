"""Chains of CompletableFutures as tasks."""

import json
import re

import pytest

from harness import SHELL, Jvm, line_of, named

SOURCE = "java/Chains.java"
JDKS = ["8", "25", *(pytest.param(it, marks=pytest.mark.full) for it in ("11", "17", "21", "27"))]


def start(jdk, scene, *flags):
    jvm = Jvm(jdk, "Chains", *flags, args=[scene])
    jvm.settle()
    return jvm


def tasks(target):
    return SHELL.run(target, "vthreads --async --json").ok().records("task")


def methods(record):
    return [it["method"] for it in record["frames"]]


@pytest.mark.parametrize("jdk", JDKS)
def test_chains_behind_replies_that_never_come_are_one_group(jdk):
    with start(jdk, "unanswered") as jvm:
        [group] = SHELL.run(jvm, "vthreads --async --group --json").ok().records("group")
        assert (group["kind"], group["count"]) == ("future", 100)
        assert [(it["class"], it["line"]) for it in group["frames"]] == [
            ("Chains", line_of(SOURCE, "parse")),
            ("Chains$Renderer", line_of(SOURCE, "Renderer.apply")),
            ("Chains", line_of(SOURCE, "store")),
        ]
        text = SHELL.run(jvm, f"cstack {group['sample_addresses'][0]} --slots").ok().stdout
        assert "(in Chains.REPLIES)" in text and '"customer-' in text and "$$Lambda" not in text
        why = SHELL.run(jvm.kernel_core(), "vthreads why").ok().stdout
        assert why.startswith("Not clear") and re.search(r"100 tasks, .*in Chains\.REPLIES", why)


@pytest.mark.parametrize("jdk", JDKS)
def test_chains_that_run_queue_or_meet_are_listed_and_finished_or_lost_ones_are_not(jdk):
    with start(jdk, "shapes") as jvm:
        by_last = {methods(it)[-1]: it for it in tasks(jvm)}
        assert sorted(by_last) == ["getName", "parse", "toUpperCase", "trim"]
        running, worker = by_last["trim"], named(json.loads(jvm.ask("truth")), "single")
        assert (running["state"], running["thread"]) == ("RUNNING", worker["id"])
        assert "compute" in methods(running)
        assert methods(by_last["getName"]) == ["currentThread", "getName"]
        assert by_last["getName"]["waits_for"]["kind"] == "executor"
        assert methods(by_last["parse"]) == ["concat", "parse"]
        assert by_last["parse"]["waits_for"]["address"] == by_last["toUpperCase"]["address"]
        [function] = SHELL.run(jvm, "jprint Chains.KEPT[0] --json").ok().records("object")
        at = function["address"]
        for command in ("jprint Chains.KEPT", f"jobject {at}", f"jwhatis {at}"):
            text = SHELL.run(jvm, command).ok().stdout
            assert "Chains::parse" in text and "$$Lambda" not in text


@pytest.mark.parametrize("count", [20_000, pytest.param(1_000_000, marks=pytest.mark.full)])
def test_a_long_chain_is_folded_and_a_ring_is_a_deadlock(count):
    with start("21", "extremes", f"-Dcount={count}", "-Xmx200m") as jvm:
        text = SHELL.run(jvm, "vthreads --async --stacks").ok().stdout
        assert text.startswith("2 tasks") and f"and {count - 1:,} more frames" in text
        [finding] = SHELL.run(jvm, "vthreads why --async --json").ok().records("finding")
        assert finding["kind"] == "deadlock" and len(finding["tasks"]) == 1
        assert finding["chain"][0]["frame"]["method"] == "intern"


@pytest.mark.parametrize("jdk", JDKS)
def test_a_future_that_only_its_waiter_refers_to_is_a_finding(jdk):
    with start(jdk, "dropped") as jvm:
        victim = named(jvm.truth(), "victim")
        [finding] = SHELL.run(jvm, "vthreads why --json").ok().records("finding")
        assert (finding["kind"], finding["stuck"]) == ("orphaned", [victim["id"]])
        assert finding["explanation"].startswith("nothing can complete future")


def test_a_future_that_may_yet_be_completed_or_is_meant_never_to_be_is_no_finding():
    with start("25", "waitsForEver") as jvm:
        jvm.truth()
        [verdict] = SHELL.run(jvm, "vthreads why --json").ok().records("verdict")
        assert (verdict["findings"], verdict["tasks"]) == (0, 1)


def test_a_stage_that_takes_either_of_two_futures_does_not_wait_for_itself():
    with start("25", "either") as jvm:
        jvm.truth()
        [verdict] = SHELL.run(jvm, "vthreads why --json").ok().records("verdict")
        assert (verdict["findings"], verdict["tasks"]) == (0, 1)
        assert SHELL.run(jvm, "vthreads why --no-block --json").records("verdict")[0]["tasks"] == 0


def test_a_race_of_futures_is_no_lost_signal():
    with start("25", "race") as jvm:
        jvm.truth()
        text = SHELL.run(jvm, "vthreads why --all --fail-on hung").ok().stdout
    assert '"racer" waits for future' in text and "lost signal" not in text, text


def test_the_jdks_own_stages_change_no_verdict():
    with start("25", "child") as jvm:
        plain, whole = (SHELL.run(jvm, f"why --json {it}").ok() for it in ("--no-async", ""))
    [plain], [verdict] = plain.records("verdict"), whole.records("verdict")
    assert verdict == {**plain, "tasks": 1} and not whole.records("observation")


@pytest.mark.parametrize(
    "jdk", ["25", *(pytest.param(it, marks=pytest.mark.full) for it in ("21", "27", "openj9"))]
)
def test_a_chain_behind_a_peer_a_process_or_the_clock_is_no_lost_signal(jdk):
    with Jvm(jdk, "Outside") as jvm:
        silent, slow, child = jvm.ask("outside").split()
        jvm.settle()
        names = {it["id"]: it["name"] for it in json.loads(jvm.ask("truth"))}
        result = SHELL.run(jvm, "vthreads why --json").ok()
        delayed = [it["waits_for"]["kind"] for it in tasks(jvm) if methods(it)[0] == "later"]
    told = {}
    for it in result.records("bottleneck"):
        first = it["resources"][0]
        waiters = [names[thread] for thread in it["threads"] + it["stuck"]]
        told[it["kind"], first.get("peer", first.get("name"))] = (waiters, len(it["tasks"]))
    assert told == {
        ("socket", f"127.0.0.1:{silent}"): (["send"], 1),
        ("socket", f"127.0.0.1:{slow}"): (["body"], 1),
        ("process", child): (["exit"], 1),
        ("future", None): (["alarm"], 0),
    }
    lost = [names[it] for group in result.records("unexplained") for it in group["sample_ids"]]
    assert sorted(lost) == ["main", "signal"] and delayed == ["delay"] * 2
    assert not result.records("finding") and "secret" not in result.stdout


@pytest.mark.parametrize("jdk", ["25", pytest.param("21", marks=pytest.mark.full)])
def test_a_request_that_needs_its_senders_own_worker_is_not_blamed_on_the_peer(jdk):
    with Jvm(jdk, "Outside", args=["ownExecutor"]) as jvm:
        jvm.settle()
        worker = named(json.loads(jvm.ask("truth")), "worker")
        [finding] = SHELL.run(jvm, "vthreads why --json").ok().records("finding")
    assert (finding["kind"], finding["threads"]) == ("deadlock", [worker["id"]])


def test_a_lost_future_is_found_although_no_stage_is_pending():
    with start("25", "finished") as jvm:
        victim = named(jvm.truth(), "victim")
        [finding] = SHELL.run(jvm, "vthreads why --json").ok().records("finding")
        assert (finding["kind"], finding["stuck"]) == ("orphaned", [victim["id"]])


@pytest.mark.full
def test_cstack_announces_its_trace_of_a_large_heap():
    with start("25", "unanswered", "-Xmx400m", "-XX:+UseG1GC", "-Dballast=260") as jvm:
        future = SHELL.run(jvm, f"cstack {tasks(jvm)[0]['address']}").ok()
        [main] = SHELL.run(jvm, "vthreads --platform --name ^main$ --json").ok().records("thread")
        thread = SHELL.run(jvm, f"cstack {main['address']}").ok()
    assert "Chains.parse" in future.stdout and "may stand still" in future.stderr
    assert "may stand still" not in thread.stderr
