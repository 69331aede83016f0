"""Several cores trace a large heap and read its coroutines, with the answer that one gives."""

import contextlib
import re

import pytest

from harness import SHELL, Jvm
from helped import TRACING, agreed, require_two_cores
from planting import field, planted

COUNT = 240_000
GROUPS = "vthreads --async --group --json"
FULL = pytest.mark.full


@pytest.fixture(
    scope="module",
    params=[
        ("25", "-XX:+UseG1GC"),
        pytest.param(("21", "-XX:+UseSerialGC"), marks=FULL),
        pytest.param(("25", "-XX:+UseZGC"), marks=FULL),
        pytest.param(("25", "-XX:+UseShenandoahGC"), marks=FULL),
        pytest.param(("openj9", "-Xgcpolicy:gencon"), marks=FULL),
    ],
    ids="".join,
)
def crowd(request):
    require_two_cores()
    jdk, collector = request.param
    flags = ["-Xmx300m", collector, f"-Dcount={COUNT}"]
    with Jvm(jdk, "CoroutineHangs", *flags, args=["crowd"], libraries="newest") as jvm:
        jvm.ask("gc")
        jvm.settle()
        yield jvm


def test_each_coroutine_is_in_the_group_of_its_stack(crowd):
    result = agreed(GROUPS, "--pid", crowd.pid, work=TRACING).ok()
    assert "careful traces" not in result.stderr
    groups = result.records("group")
    found = [(it["count"], [frame["method"] for frame in it["frames"]]) for it in groups]
    assert found == [
        (COUNT // 4 * 3, ["nap", "serve", "invokeSuspend"]),
        (COUNT // 4, ["serve", "invokeSuspend"]),
    ]
    assert [it["waits_for"][0]["kind"] for it in groups] == ["delay", "future"]


def test_the_live_objects_are_those_that_the_jvm_counts(crowd):
    rows = re.findall(r"^ *\d+:? +(\d+) +(\d+) +(\S+)", crowd.jcmd("GC.class_histogram"), re.M)
    theirs = {name: (int(count), int(size)) for count, size, name in rows if "oroutine" in name}
    crowd.settle()
    records = agreed("jheap --live --json", "--pid", crowd.pid, work=TRACING).ok().records("class")
    ours = {it["class"]: (it["instances"], it["bytes"]) for it in records}
    crowded = [name for name, (count, _) in theirs.items() if count >= COUNT // 4]
    assert len(crowded) > 10
    assert [ours[it] for it in crowded] == [theirs[it] for it in crowded]


def test_damaged_coroutines_are_named_whoever_reads_them(crowd):
    core = crowd.gcore(at_rest=False)
    naps = SHELL.run(core, "jheap --live --class 'CoroutineHangs$nap$1' --all --json").ok()
    callers = [field(core, it["address"], "completion") for it in naps.records("object")[::30_000]]
    with contextlib.ExitStack() as damage:
        for caller in callers:
            damage.enter_context(planted(core, int(caller, 16), 16, lambda _: b"\xa8" * 16))
        result = agreed(GROUPS, "--core", core.path)
    groups = result.records("group")
    assert result.status == 3 and sum(it["count"] for it in groups) == COUNT
    assert sum(it["count"] for it in groups if it["error"]) == len(callers) == 6
    assert "references of 6 objects could not be followed" in result.stderr
