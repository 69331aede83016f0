"""`cstack --slots` shows the values that Locals.java put into its frames."""

import pytest

from exhibits import NEWEST
from harness import SHELL, Jvm, named
from native_code import LIBRARY, build

KEPT_APART = [
    "-XX:CompileCommand=quiet",
    *(f"-XX:CompileCommand=dontinline,Locals::{it}" for it in ("pause", "label", "escape")),
    *(f"-XX:CompileCommand=dontinline,Locals::{it}" for it in ("outer", "guarded", "scan")),
    "-XX:CompileCommand=compileonly,Locals*::*",
    "-XX:CompileCommand=compileonly,java.lang.Record::<init>",
    "-XX:CompileCommand=compileonly,java.lang.Object::<init>",
]
TIERS = {
    "interpreter": ["-Xint"],
    "c1": ["-Xbatch", "-XX:TieredStopAtLevel=1", *KEPT_APART],
    "c2": ["-Xbatch", "-XX:-TieredCompilation", *KEPT_APART],
}
PRIMITIVES = {
    "count": ("int", -7),
    "big": ("long", 7_000_000_000_000),
    "ratio": ("double", 0.875),
    "small": ("float", 1.75),
    "letter": ("char", ord("h")),
    "flag": ("boolean", True),
}


def locals_jvm(jdk, tier, *flags):
    return Jvm(jdk, "Locals", *TIERS[tier], *flags, args=[0 if tier == "interpreter" else 20000])


def frames_of(jvm, thread, *methods):
    """From one look, since a collection may move their objects between two."""
    number = named(jvm.truth(), thread)["id"]
    [record] = SHELL.run(jvm, f"cstack --id {number} --slots --json").ok().records("thread")
    return [it for method in methods for it in record["frames"] if it["method"] == method]


def frame_of(jvm, thread, method):
    [frame] = frames_of(jvm, thread, method)
    return frame


def of_kind(frame, kind):
    return [slot for slot in frame["slots"] if slot["kind"] == kind]


def variables(frame):
    return {slot["name"]: slot for slot in of_kind(frame, "local")}


def assert_true_values(jvm, thread, tier):
    outer, inner = frames_of(jvm, thread, "outer", "inner")
    assert outer["kind"] == ("interpreted" if tier == "interpreter" else "compiled")
    found = variables(outer)
    assert {it: (found[it]["type"], found[it].get("value")) for it in PRIMITIVES} == PRIMITIVES
    assert found["text"]["value"]["text"] == "grüße 7"
    assert found["nothing"]["value"] is None
    assert found["point"]["value"]["class"] == "Locals$Point"
    fields = SHELL.run(jvm, f"jobject {found['point']['value']['address']}").ok().stdout
    assert "x = 7" in fields and "y = 8" in fields
    if tier == "interpreter":
        assert found["unused"]["value"] == 35
    else:
        assert found["unused"]["unavailable"] == "optimised away"
    if tier == "c2":
        assert found["scratch"]["unavailable"].startswith("scalar-replaced Locals$Point")
    else:
        assert found["scratch"]["value"]["class"] == "Locals$Point"
    assert 7_000_000_000_000 in [slot.get("value") for slot in of_kind(outer, "operand")]

    assert inner["kind"] == ("interpreted" if tier == "interpreter" else "inlined")
    assert variables(inner)["depth"]["value"] == 8
    assert variables(inner)["word"]["value"] == found["text"]["value"]
    return found["point"]["value"]["address"]


def assert_all_frames(jvm, tier):
    [monitor] = of_kind(frame_of(jvm, "guarded", "guarded"), "monitor")
    assert monitor["value"]["class"] == "Locals$Guard"
    scan = variables(frame_of(jvm, "scan", "scan"))
    assert (scan["numbers"]["value"]["class"], scan["numbers"]["value"]["length"]) == ("[J", 5)
    assert (scan["total"]["value"], scan["i"]["value"]) == (1, 0)
    return [assert_true_values(jvm, thread, tier) for thread in ("virtual", "platform")]


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("jdk", ["21", "25", *NEWEST])
def test_locals_have_their_true_values_before_and_after_a_collection(jdk, tier):
    with locals_jvm(jdk, tier, "-XX:+UseG1GC") as jvm:
        before = assert_all_frames(jvm, tier)
        jvm.ask("gc")
        assert assert_all_frames(jvm, tier) != before, "the collection moved nothing"


@pytest.mark.full
@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize(
    "flags",
    [
        "-XX:+UseSerialGC",
        "-XX:+UseParallelGC",
        "-XX:+UseZGC",
        "-XX:+UseShenandoahGC",
        "-XX:-UseCompressedOops",
    ],
)
@pytest.mark.parametrize("jdk", ["21", "25"])
def test_locals_have_their_true_values_under_every_collector(jdk, flags, tier):
    with locals_jvm(jdk, tier, flags) as jvm:
        assert_all_frames(jvm, tier)
        jvm.ask("gc")
        assert_all_frames(jvm, tier)


@pytest.mark.parametrize("jdk", ["21", "25", *NEWEST])
def test_a_native_method_shows_its_own_jni_references(jdk):
    with Jvm(jdk, "References", args=[build("references.c", "libreferences.so", *LIBRARY)]) as jvm:
        texts = {
            method: sorted(
                slot["value"]["text"]
                for slot in of_kind(frame_of(jvm, "holder", method), "jni-local")
                if "text" in slot["value"]
            )
            for method in ("lower", "upper")
        }
    assert texts["lower"] == ["kept", "pushed"]
    assert texts["upper"] == sorted(f"number {n}" for n in range(100))


def test_a_carrier_does_not_show_the_arguments_that_it_mounted_with():
    """The collector never updates those, so after a collection they may point at anything."""
    with locals_jvm("21", "interpreter") as jvm:
        carrier = named(SHELL.run(jvm, "vthreads --json").records("thread"), "guarded")["carrier"]
        [thread] = SHELL.run(jvm, f"cstack --slots --json --id {carrier['id']}").ok().records()
    run = thread["frames"][0]
    assert (run["class"], run["method"]) == ("jdk.internal.vm.Continuation", "run")
    assert of_kind(run, "local") and not of_kind(run, "operand")
