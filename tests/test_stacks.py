"""Every thread's id, state and frames equal the JVM's own getState() and getStackTrace()."""

from collections import Counter

import pytest

from harness import (
    GDB,
    LLDB,
    NEWEST_GDB,
    SHELL,
    Jvm,
    assert_matches_truth,
    frames_of,
    named,
)
from harness.truth import assert_no_strangers

EVERYTHING = "vthreads --json --stacks --platform --terminated"
JDKS = ["21", "25"]
KINDS = ["live", "kernel", "gcore"]


def matrix():
    """Each JDK, kind of target and front end. The shell takes them all, the debuggers a spread."""
    spread = {
        GDB: [("21", "live"), ("25", "kernel"), ("21", "gcore"), ("27", "kernel")],
        NEWEST_GDB: [("25", "live")],
        LLDB: [("25", "live"), ("21", "kernel"), ("25", "gcore"), ("27", "live")],
    }
    for jdk in [*JDKS, "26", "27", "28", "temurin25", "openj9"]:
        for kind in KINDS:
            for frontend in [SHELL, *spread]:
                if frontend is SHELL:
                    usual = jdk in JDKS or (kind == "kernel" and jdk not in ("26", "28"))
                else:
                    usual = (jdk, kind) in spread[frontend]
                marks = [] if usual else [pytest.mark.full]
                yield pytest.param(
                    jdk, kind, frontend, marks=marks, id=f"{jdk}-{kind}-{frontend.name}"
                )


def everything(target):
    return SHELL.run(target, EVERYTHING).ok().records("thread")


@pytest.mark.parametrize(("jdk", "kind", "frontend"), list(matrix()))
def test_every_thread_is_as_the_jvm_tells_it(shapes, jdk, kind, frontend):
    target = shapes(jdk, kind)
    truth = target.truth()
    assert sum(thread["virtual"] for thread in truth) >= 200
    single = [named(truth, name) for name in ("deep", "pinned-half-frozen", "platform-compiled")]

    commands = [
        EVERYTHING,
        *(f"cstack --json --id {thread['id']}" for thread in single),
    ]
    listing, *stacks = frontend.session(target, commands)

    records = listing.ok().records("thread")
    assert_matches_truth(records, truth)
    assert_no_strangers(records, truth)
    assert_matches_truth([stack.ok().records("thread")[0] for stack in stacks], single)


@pytest.mark.parametrize("jdk", JDKS)
def test_the_default_list_has_every_running_virtual_thread(shapes, jdk):
    core = shapes(jdk, "kernel")
    records = SHELL.run(core, "vthreads --json --stacks").ok().records("thread")
    started = [t for t in core.truth() if t["virtual"] and t["state"] not in ("NEW", "TERMINATED")]
    assert_matches_truth(records, started)
    assert all(record["virtual"] and record["state"] != "TERMINATED" for record in records)


@pytest.mark.parametrize("jdk", JDKS)
def test_the_program_has_every_kind_of_frame(shapes, jdk):
    records = everything(shapes(jdk, "kernel"))

    def kinds(name):
        return {frame["method"]: frame["kind"] for frame in named(records, name)["frames"]}

    for name in ("compiled-c2-0", "platform-compiled"):
        assert (kinds(name)["optimised"], kinds(name)["inner"]) == (
            "compiled",
            "inlined",
        )
    assert kinds("compiled-c1-0")["warm"] == "compiled"
    assert kinds("unicode-method")["größe線"] == "interpreted"
    assert kinds("pinned-native")["read0"] == "native-method"
    assert len(named(records, "deep")["frames"]) > 3000


@pytest.mark.parametrize("jdk", JDKS)
def test_a_mounted_thread_names_its_carrier(shapes, jdk):
    core = shapes(jdk, "kernel")
    # A mounted thread's toString() ends in "@" and its carrier's name.
    carriers = {
        thread["id"]: thread["description"].rpartition("@")[2]
        for thread in core.truth()
        if thread["virtual"] and "@" in thread["description"]
    }
    assert len(carriers) >= 3
    mounted = [record for record in everything(core) if record["virtual"] and record["carrier"]]
    assert {record["id"]: record["carrier"]["name"] for record in mounted} == carriers


@pytest.mark.parametrize("jdk", JDKS)
def test_groups_are_the_distinct_states_and_stacks(shapes, jdk):
    core = shapes(jdk, "kernel")
    expected = Counter(
        (thread["state"], *frames_of(thread))
        for thread in core.truth()
        if thread["virtual"] and any(frame["class"] == "Fixture" for frame in thread["frames"])
    )
    groups = SHELL.run(core, "vthreads --json --group --frame Fixture").ok().records("group")
    found = [((group["state"], *frames_of(group)), group["count"]) for group in groups]
    assert Counter(found) == Counter(expected.items())


@pytest.mark.parametrize("jdk", JDKS)
def test_untracked_threads_are_found_before_and_after_a_collection(jdk):
    with Jvm.shapes(jdk, "-Djdk.trackAllThreads=false", "-XX:+UseSerialGC") as jvm:
        for _ in range(2):
            truth = jvm.truth()
            records = SHELL.run(jvm, "vthreads --json --stacks").ok().records("thread")
            assert_matches_truth(records, [t for t in truth if t["virtual"] and t["frames"]])
            jvm.ask("gc")


@pytest.mark.parametrize("jdk", JDKS)
def test_pages_that_a_core_leaves_out_come_from_the_jdk(jdk):
    flags = ["-XX:-DumpPrivateMappingsInCore", "-XX:-DumpSharedMappingsInCore"]
    with Jvm.shapes(jdk, "-XX:+UnlockDiagnosticVMOptions", *flags) as jvm:
        core = jvm.kernel_core()
        assert_matches_truth(everything(core), core.truth())
