"""Slots, pins, objects and stack memory on a real OpenJ9."""

import json

import pytest

from harness import SHELL, Jvm, assert_matches_truth, jdks, named
from native_code import LIBRARY, build, woven_library
from test_pins import BY_MONITOR, EXPORT, PINS
from test_slots import assert_all_frames, frame_of, of_kind, variables

COMPILED = (
    "-Xjit:disableAsyncCompilation,limit={Locals.*|Pins.*|Woven.*|References.*|*park*},count=0"
)
MODES = pytest.mark.parametrize("mode", ["-Xint", COMPILED], ids=["interpreted", "compiled"])


def test_interpreted_locals_have_their_true_values_before_and_after_a_collection():
    # In a nursery this large nothing moves before the test asks.
    flags = ["-Xint", "-Xcompactexplicitgc", "-Xms64m", "-Xmn48m"]
    with Jvm("openj9", "Locals", *flags, args=[0]) as jvm:
        before = assert_all_frames(jvm, "interpreter")
        jvm.ask("gc")
        assert assert_all_frames(jvm, "interpreter") != before, "the collection moved nothing"


def test_a_compiled_frame_shows_its_objects_and_says_what_it_cannot():
    with Jvm("openj9", "Locals", COMPILED, args=[10]) as jvm:
        outer, guarded = frame_of(jvm, "virtual", "outer"), frame_of(jvm, "guarded", "guarded")
    assert outer["kind"] == "compiled" and guarded["kind"] in ("compiled", "inlined")
    assert "no record" in variables(outer)["count"]["unavailable"]
    objects = [slot["value"] for slot in outer["slots"] if isinstance(slot.get("value"), dict)]
    assert "grüße 7" in [it.get("text") for it in objects]
    assert "Locals$Point" in [it["class"] for it in objects]
    assert [slot["value"]["class"] for slot in of_kind(guarded, "monitor")] == ["Locals$Guard"]


@MODES
def test_each_pin_names_its_reason_and_frame(mode):
    with Jvm("openj9", "Pins", mode, EXPORT, args=[woven_library()]) as jvm:
        jvm.settle()
        threads = SHELL.run(jvm, "vthreads --pinned --stacks --json").ok().records("thread")
    found = {
        it["name"]: (it["pinned"], it["frames"][it["pinned_frame"]]["method"]) for it in threads
    }
    assert found == PINS | (BY_MONITOR if jvm.jdk.feature < 24 else {})


@MODES
def test_stacks_go_on_through_calls_from_native_code(mode):
    with Jvm("openj9", "Woven", mode, args=[woven_library()]) as jvm:
        truth = jvm.truth()
        threads = SHELL.run(jvm, "vthreads --platform --stacks --json").ok().records("thread")
    assert sum(frame["method"] == "callback" for it in truth for frame in it["frames"]) == 5
    assert_matches_truth(threads, truth)


@MODES
def test_a_native_method_shows_its_own_jni_references(mode):
    library = build("references.c", "libreferences.so", *LIBRARY)
    with Jvm("openj9", "References", mode, args=[library]) as jvm:
        lower, upper = (
            of_kind(frame_of(jvm, "holder", method), "jni-local") for method in ("lower", "upper")
        )

    def texts(slots):
        return sorted(it["value"]["text"] for it in slots if "text" in (it["value"] or {}))

    assert texts(lower) == ["kept", "pushed"]
    assert texts(upper) == sorted(f"number {n}" for n in range(100))


@pytest.mark.parametrize(
    "flags",
    [
        "-Xgcpolicy:gencon",
        "-Xgcpolicy:balanced",
        "-Xgcpolicy:balanced -XXgc:disableVirtualLargeObjectHeap",
    ],
)
def test_threads_arrays_and_hash_codes_before_any_collection_and_after(flags, tmp_path):
    with Jvm("openj9", "Keepers", "-Xint", "-Xms64m", "-Xcompactexplicitgc", *flags.split()) as jvm:
        for _ in range(2):
            executor, truth = jvm.ask("executor"), jvm.truth()
            threads = SHELL.run(jvm, "vthreads --platform --stacks --json").ok().records("thread")
            assert_matches_truth(threads, truth)

            array = variables(frame_of(jvm, "holder", "hold"))["large"]["value"]["address"]
            [record] = SHELL.run(jvm, f"jobject {array} --limit 300000 --json").ok().records()
            assert [it["value"] for it in record["elements"]] == list(range(300_000))

            SHELL.run(jvm, f"vthreads export --format json --output {tmp_path}/dump").ok()
            containers = json.loads((tmp_path / "dump").read_text())["threadDump"]
            assert executor in [it["container"] for it in containers["threadContainers"]]
            jvm.ask("gc")


def test_the_stacks_of_ended_threads_are_counted_as_cached():
    with Jvm("openj9", "Keepers", "-Xint") as jvm:
        jvm.settle()
        [totals] = SHELL.run(jvm, "nmt-stacks --json").ok().records("totals")
    live, [cached] = totals["virtual_stacks"], totals["pools"]
    assert (live["count"], live["in_heap"]) == (21, False)
    assert 1 <= cached["count"] <= 10
    assert cached["bytes"] / cached["count"] == pytest.approx(live["bytes"] / 21, rel=0.1)


def test_guard_pages_are_no_part_of_a_java_stacks_size():
    def sizes(*flags):
        with Jvm("openj9", "Keepers", "-Xint", *flags) as jvm:
            jvm.settle()
            result = SHELL.run(jvm, "nmt-stacks --json").ok()
        [totals] = result.records("totals")
        main = named(result.records("stack"), "main")
        return main["java_stack"], totals["virtual_stacks"]["bytes"] / 21

    library = next(jdks.jdk("openj9").home.glob("lib/*/libj9vm*.so"))
    if b"GuardPageOnJavaStack" not in library.read_bytes():
        pytest.skip("this OpenJ9 has no guard pages for Java stacks")
    assert sizes("-XX:+GuardPageOnJavaStack") == pytest.approx(sizes(), abs=256)
