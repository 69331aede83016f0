"""Continuations that are nested in a thread, and those that belong to none."""

import json

import pytest

from harness import SHELL, Jvm, assert_matches_truth, frames_of, named

EXPORTS = "--add-exports=java.base/jdk.internal.vm=ALL-UNNAMED"


@pytest.fixture(scope="module", params=["21", "25", pytest.param("27", marks=pytest.mark.full)])
def jvm(request):
    with Jvm(request.param, "Nested", EXPORTS) as jvm:
        jvm.settle()
        yield jvm


def own_methods(record):
    frames = record["frames"]
    return [it["method"] for it in frames if it["class"] == "Nested" and "$" not in it["method"]]


def tasks(jvm, options=""):
    return SHELL.run(jvm, f"vthreads --scan --json {options}").ok().records("task")


def test_a_thread_parked_in_a_nested_continuation_has_all_its_frames(jvm):
    # JDK 25's own trace of "nested-too" ends with its innermost continuation.
    truth = [it for it in jvm.truth() if it["name"] in ("nested", "platform")]
    records = SHELL.run(jvm, "vthreads --platform --json").ok().records("thread")
    if jvm.jdk.feature <= 25:
        assert_matches_truth(records, truth)
    else:
        # Its own trace of an unmounted thread leaves out the nested continuations.
        outermost = frames_of(named(truth, "nested"))
        assert frames_of(named(records, "nested"))[-len(outermost) :] == outermost
    methods = ["inner", "run", "middle", "run", "outer"]
    assert own_methods(named(records, "nested")) == methods
    assert own_methods(named(records, "nested-too")) == ["restElsewhere", *methods]

    text = SHELL.run(jvm, f"cstack --id {named(records, 'nested')['id']} --slots").ok().stdout
    assert text.index('"inner local"') < text.index('"outer local"')
    SHELL.run(jvm, "vthreads check").ok()


def test_a_scan_lists_bare_continuations_apart_from_the_threads(jvm):
    result = SHELL.run(jvm, "vthreads --scan --json").ok()
    assert {it["name"] for it in result.records("thread")} == {"nested", "nested-too"}
    assert result.records("summary")[0]["threads"] == 2
    found = sorted(
        (it["state"], it["parent"] is not None, own_methods(it)) for it in result.records("task")
    )
    assert found == [
        ("NEW", False, []),
        ("RUNNING", False, ["inner", "run", "middle"]),
        ("RUNNING", True, ["inner"]),
        ("SUSPENDED", False, ["generate"]),
        ("SUSPENDED", True, ["inner"]),
        ("SUSPENDED", True, ["inner", "run", "middle"]),
        ("SUSPENDED", True, ["restElsewhere", "inner"]),
        ("SUSPENDED", True, ["restElsewhere", "inner", "run", "middle"]),
    ]
    assert [it["state"] for it in tasks(jvm, "--state terminated")] == ["DONE"]
    text = SHELL.run(jvm, "vthreads --scan").ok().stdout
    assert text.startswith("2 virtual threads") and "8 continuations without a thread" in text


def test_async_lists_the_same_continuations_without_the_threads(jvm):
    result = SHELL.run(jvm, "vthreads --async --json").ok()
    assert result.records("task") == tasks(jvm) and not result.records("thread")


def test_cstack_calls_a_continuation_a_continuation(jvm, frontend):
    [suspended] = tasks(jvm, "--frame Nested.generate")
    running = next(it for it in tasks(jvm, "--state runnable") if it["parent"])
    address = suspended["address"]
    text, record, other = frontend.session(
        jvm, [f"cstack {address}", f"cstack {address} --json", f"cstack {running['address']}"]
    )
    assert text.ok().stdout.startswith(f"continuation SUSPENDED at {address}\n")
    [task] = record.ok().records("task")
    assert (task["kind"], task["error"], record.records("thread")) == ("continuation", None, [])
    frames = [[it["class"], it["method"], it["line"]] for it in task["frames"]]
    assert frames == json.loads(jvm.ask("frames"))
    assert other.ok().stdout.startswith("continuation RUNNING at") and '"platform"' in other.stdout
    assert "Nested.inner(" in other.stdout and "Nested.middle(" not in other.stdout
