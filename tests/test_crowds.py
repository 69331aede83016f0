"""Many threads are read on several cores, with the answer that one core gives."""

import contextlib

import pytest

from harness import SHELL, Jvm
from helped import agreed, require_two_cores, with_help
from planting import planted

COUNT = 160_000
EXPORT = "vthreads export --format json"
LISTING = "vthreads --json --stacks --hidden --name request.*7$"


@pytest.fixture(scope="module", params=[pytest.param("21", marks=pytest.mark.full), "25"])
def crowd(request):
    require_two_cores()
    with Jvm(request.param, "Crowd", "-Xmx500m", args=["waiters", COUNT, 0]) as jvm:
        jvm.settle()
        yield jvm


@pytest.fixture(scope="module")
def core(crowd):
    return crowd.gcore(at_rest=False)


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
