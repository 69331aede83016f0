"""Frames that a concurrent collector has not fixed yet hold old addresses, which are resolved."""

import contextlib
import struct

import pytest

import phases
from comparisons import local
from harness import SHELL, Jvm, named, wait_until
from matrix import EAGER, GENERATIONAL, ZGC

# With so much room, ZGC collects only when it is asked to.
IDLE = ["-Xmx1g", "-XX:-ZProactive"]


def held(jvm, slot):
    """The word that the frame really holds."""
    with open(f"/proc/{jvm.pid}/mem", "rb", buffering=0) as memory:
        memory.seek(int(slot["location"], 16))
        return hex(struct.unpack("<Q", memory.read(8))[0])


def watermarks(jvm):
    listing = SHELL.run(jvm, "vthreads --json --verbose --platform --name holder").ok()
    return {it["name"]: it["details"]["watermark"] for it in listing.records("thread")}


def asleep_through_a_move(jdk, flags):
    """A JVM and its truth, or nothing. What the first collections leave in place stays there."""
    with contextlib.ExitStack() as cleanup:
        jvm = Jvm(jdk, "Stale", "-Xint", *IDLE, *flags.split(), args=[1, 50])
        truth = cleanup.enter_context(jvm).truth()
        for _ in range(3):
            jvm.ask("gc")
            jvm.settle()
            is_stale = local(jvm, truth, "holder-0", "inner").get("stale")
            if is_stale and "not started" in watermarks(jvm)["holder-0"]:
                cleanup.pop_all()
                return jvm, truth
    return None


@pytest.mark.parametrize(
    ("jdk", "flags"),
    [
        pytest.param("21", ZGC, id="21-one-generation"),
        pytest.param("21", GENERATIONAL, id="21-generational", marks=pytest.mark.full),
        pytest.param("25", GENERATIONAL, id="25"),
    ],
)
def test_zgc_later_writes_the_address_that_jweft_foretold(jdk, flags):
    jvm, truth = wait_until(
        lambda: asleep_through_a_move(jdk, flags),
        "the object has moved, and no frame has been fixed",
    )
    with jvm:

        def variable(name):
            return local(jvm, truth, "holder-0", name)

        # On waking it fixes the frames that it runs in, and no more.
        jvm.ask("wake")
        jvm.settle()
        inner, outer = variable("inner"), variable("outer")
        mark = int(watermarks(jvm)["holder-0"].partition("not done, at ")[2], 16)
        assert mark < int(outer["location"], 16)
        assert outer["stale"] and "stale" not in inner
        assert outer["value"] == inner["value"]
        assert outer["value"]["text"] == "shared by 1"
        assert held(jvm, inner) == outer["value"]["address"] != held(jvm, outer)
        thread = named(truth, "holder-0")["id"]
        assert "[stale" in SHELL.run(jvm, f"cstack --slots --id {thread}").ok().stdout

        # Taking a stack trace makes the JVM fix the rest.
        jvm.truth()
        assert held(jvm, outer) == outer["value"]["address"]
        assert "stale" not in variable("outer")
        assert watermarks(jvm)["holder-0"].endswith(", done")


@pytest.mark.parametrize("jdk", [pytest.param("21", marks=pytest.mark.full), "25"])
@pytest.mark.alone
def test_stacks_that_shenandoah_has_yet_to_reach_lead_to_the_copy(jdk):
    with Jvm(jdk, "Stale", "-Xint", *EAGER.split(), phases.LOG, args=[16, 1000]) as jvm:
        truth = jvm.truth()

        def caught():
            with phases.stopped_in(jvm, "Concurrent thread roots"):
                marks = watermarks(jvm)
                done = [name for name, mark in marks.items() if mark.endswith(", done")]
                behind = [name for name, mark in marks.items() if "not started" in mark]
                if not (done and behind):
                    return False
                fixed, old = (local(jvm, truth, it[0], "outer") for it in (done, behind))
                assert old["value"] == fixed["value"]
                assert old["value"]["text"] == "shared by 16"
                assert held(jvm, fixed) == old["value"]["address"]
                assert old.get("stale", False) == (held(jvm, old) != held(jvm, fixed))
                return old.get("stale")

        wait_until(caught, "one stack has been fixed and another has not")
