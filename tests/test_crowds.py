"""Many threads are read on several cores, with the answer that one core gives."""

import os
import re

import pytest

from harness import SHELL, Jvm, jweft
from harness.tools import missing
from planting import planted

COUNT = 160_000
EXPORT = "vthreads export --format json"
LISTING = "vthreads --json --stacks --hidden --name request.*7$"


@pytest.fixture(scope="module", params=[pytest.param("21", marks=pytest.mark.full), "25"])
def crowd(request):
    if len(os.sched_getaffinity(0)) < 2:
        missing("second core", "run on a machine with two")
    with Jvm(request.param, "Crowd", "-Xmx500m", args=["waiters", COUNT, 0]) as jvm:
        jvm.settle()
        yield jvm


@pytest.fixture(scope="module")
def core(crowd):
    return crowd.gcore(at_rest=False)


def is_helped(result):
    return "stats: helper threads" in result.stderr


def agreed(command, *target):
    """The one answer that the command gives with and without helpers."""
    words, cpu = [*command.split(), *target, "--stats"], min(os.sched_getaffinity(0))
    helped = jweft(*words)
    alone = jweft(*words, preexec_fn=lambda: os.sched_setaffinity(0, [cpu]))
    assert is_helped(helped) and not is_helped(alone)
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
    result = frontend.run(core, f"{LISTING} --stats").ok()
    threads = result.records("thread")
    assert is_helped(result) and len(threads) == COUNT // 10
    for thread in threads:
        methods = (frame["method"] for frame in thread["frames"])
        bits = "".join({"left": "0", "right": "1"}.get(method, "") for method in methods)
        assert bits == f"{int(thread['name'].removeprefix('request-')) % 64:06b}"


def test_a_damaged_thread_is_named_whoever_reads_it(core):
    last = f"vthreads --json --verbose --name ^request-{COUNT - 3}$"
    [thread] = SHELL.run(core, last).ok().records("thread")
    with planted(core, int(thread["details"]["youngest_chunk"], 16), 16, lambda _: b"\xa8" * 16):
        result = agreed(LISTING, "--core", core.path)
    assert result.status == 3
    assert [it["name"] for it in result.records("thread") if it["error"]] == [thread["name"]]
