"""`vthreads why` on hangs beneath Java, where `jcmd` gives no answer."""

import pytest

from harness import SHELL, Jvm, wait_until
from incidents import assert_answer, bottleneck, cast, proven, until_reported
from native_code import LIBRARY, build

HOTSPOTS = ["21", "25", *(pytest.param(it, marks=pytest.mark.full) for it in ("26", "27", "28"))]


def start(jdk, scene, *flags):
    library = build("incidents.c", "libincidents.so", *LIBRARY)
    return Jvm(jdk, "NativeIncidents", f"-Dlibrary={library}", *flags, args=[scene])


@pytest.mark.parametrize("jdk", [*HOTSPOTS, "openj9"])
@pytest.mark.parametrize(
    ("scene", "other"), [("twoMutexes", r"\(index_mutex\)"), ("mutexAndMonitor", "for monitor 0x")]
)
def test_a_cycle_through_a_pthread_mutex_is_a_deadlock(scene, other, jdk):
    with start(jdk, scene) as jvm:
        assert_answer(
            jvm, proven("deadlock", r"pthread mutex .*\(ledger_mutex\), held by #", other)
        )


def assert_stall(jvm, answer):
    roles = cast(jvm)
    jvm.send("go")

    def ready():
        def is_whole():
            found = SHELL.run(jvm, "vthreads why --json").records("bottleneck")
            return any(it["kind"] == answer.kind and {*roles[1]} <= {*it["stuck"]} for it in found)

        wait_until(is_whole, "the VM stands still")

    assert_answer(jvm, answer, ready, roles)


@pytest.mark.parametrize("jdk", HOTSPOTS)
def test_the_thread_that_a_safepoint_waits_for_is_named_with_its_frame(jdk):
    flags = ["-XX:+UseSerialGC", "-Xbatch", "-XX:-TieredCompilation"]
    with start(jdk, "loopWithoutSafepoint", *flags) as jvm:
        operation = r"VM operation \w+ waits for #\d+ .* to reach a safepoint"
        assert_stall(jvm, bottleneck("safepoint", operation, "NativeIncidents.crunch"))


@pytest.mark.parametrize("jdk", HOTSPOTS)
@pytest.mark.parametrize("collector", ["Serial", "Parallel"])
def test_the_thread_in_a_critical_region_is_named_with_those_behind_the_collector(collector, jdk):
    with start(jdk, "criticalRegion", f"-XX:+Use{collector}GC") as jvm:
        phrases = ["JNI critical region", "NativeIncidents.stayCritical"]
        assert_stall(jvm, bottleneck("critical-region", *phrases))


@pytest.mark.parametrize("jdk", HOTSPOTS)
@pytest.mark.parametrize("collector", ["Serial", "G1"])
def test_a_collector_that_always_runs_means_that_the_heap_is_full(collector, jdk):
    with start(jdk, "fullHeap", "-Xmx32m", f"-XX:+Use{collector}GC") as jvm:
        assert "heap is full" not in SHELL.run(jvm, "vthreads why").ok().stdout
        jvm.send("go")
        until_reported(jvm, "heap")()
        for target in (lambda: jvm, lambda: jvm.kernel_core(at_rest=False)):
            result = SHELL.run(target(), "vthreads why")
            assert "Held up: the heap is full:" in result.stdout, result.stderr


@pytest.mark.parametrize("jdk", HOTSPOTS)
def test_the_core_of_an_out_of_memory_error_opens_with_the_vms_message(jdk):
    with start(jdk, "fullHeap", "-Xmx32m", "-XX:+CrashOnOutOfMemoryError") as jvm:
        jvm.send("go")
        records, text = SHELL.session(jvm.await_core(), ["vthreads why --json", "vthreads why"])
    assert text.stdout.startswith("The JVM ended itself: ")
    assert "OutOfMemory encountered: Java heap space" in text.stdout.splitlines()[0]
    [finding] = records.records("finding")
    assert (finding["kind"], finding["threads"]) == ("crashed", []), "the allocator is not to blame"
