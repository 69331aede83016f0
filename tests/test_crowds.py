"""Many threads are read on several cores, with the answer that one core gives."""

import contextlib
import os
import re

import pytest

from harness import SHELL, Jvm, jweft, missing, wait_until
from planting import planted

COUNT = 160_000
EXPORT = "vthreads export --format json"
LISTING = "vthreads --json --stacks --hidden --name request.*7$"


@pytest.fixture(scope="module", params=[pytest.param("21", marks=pytest.mark.full), "25"])
def crowd(request):
    with Jvm(request.param, "Crowd", "-Xmx500m", args=["waiters", COUNT, 0]) as jvm:
        if jvm.ask("cores") == "1":
            missing("second core", "run on a machine with two")
        jvm.settle()
        yield jvm


@pytest.fixture(scope="module")
def core(crowd):
    return crowd.gcore(at_rest=False)


def is_helped(result):
    return re.search(r"stats: batches read by helpers: [1-9]", result.stderr)


def with_help(run):
    """On a busy machine the work may be done before a helper has started."""
    return wait_until(lambda: is_helped(result := run()) and result, "a helper takes part")


def agreed(command, *target):
    """The one answer that the command gives with and without helpers."""
    words, cpu = [*command.split(), *target, "--stats"], min(os.sched_getaffinity(0))
    helped = with_help(lambda: jweft(*words))
    alone = jweft(*words, preexec_fn=lambda: os.sched_setaffinity(0, [cpu]))
    assert not is_helped(alone)
    answers = [
        (it.status, re.sub(r'"time": ".*"', "", it.stdout), it.stderr.partition("stats:")[0])
        for it in (helped, alone)
    ]
    # Not `==` in the assertion, whose report would compare a hundred megabytes.
    assert len(set(answers)) == 1
    return helped


def test_a_live_jvm_gives_one_answer(crowd):
    listed = agreed(LISTING, "--pid", crowd.pid).ok().stdout
    assert listed.count('"method":"rest"') == COUNT // 10
    exported = agreed(f"{EXPORT} --name request.*7$", "--pid", crowd.pid).ok().stdout
    assert exported.count("ReentrantLock$NonfairSync@") == COUNT // 10 * (crowd.jdk.feature >= 25)


def test_each_thread_has_the_call_path_that_its_number_chose(core, frontend):
    result = with_help(lambda: frontend.run(core, f"{LISTING} --stats").ok())
    threads = result.records("thread")
    assert len(threads) == COUNT // 10
    for thread in threads:
        methods = (frame["method"] for frame in thread["frames"])
        bits = "".join({"left": "0", "right": "1"}.get(method, "") for method in methods)
        assert bits == f"{int(thread['name'].removeprefix('request-')) % 64:06b}"


def test_damaged_threads_are_named_whoever_reads_them(core):
    few = SHELL.run(core, "vthreads --json --verbose --name request.*0007$").ok().records("thread")
    assert len(few) > 10
    with contextlib.ExitStack() as damage:
        for thread in few:
            chunk = int(thread["details"]["youngest_chunk"], 16)
            damage.enter_context(planted(core, chunk, 16, lambda _: b"\xa8" * 16))
        result = agreed(LISTING, "--core", core.path)
    assert result.status == 3
    assert [it["id"] for it in result.records("thread") if it["error"]] == [it["id"] for it in few]
