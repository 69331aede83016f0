"""A virtual thread that is stopped in one of the VM's stubs keeps its frames."""

import re

import pytest

from harness import Jvm, jweft, named

INTERPRETED = [f"-XX:CompileCommand=exclude,Stubs::{it}" for it in ("litter*", "descend")]
KINDS = ["set", "buffer", "bytes", "objects", "crc", "digest", "compare", "math", "multiply"]
CASES = [
    ("25", "copy"),
    pytest.param("21", "copy", marks=pytest.mark.full),
    *(pytest.param("25", kind, marks=pytest.mark.full) for kind in KINDS),
]
STOPS_IN_A_STUB = 30
# Generated code that is none of the VM's stub routines.
NO_ROUTINE = "Interpreter|.*adapters|.*[Bb]lob"


def is_resting(frames):
    """The sleep between two rounds of work calls stubs too."""
    calls = {(it["class"], it["method"]) for it in frames}
    rests = {("java.lang.Thread", "sleep"), ("java.lang.Thread", "yield")}
    return bool(calls & rests) or frames[0]["method"].lower().startswith("cont")


@pytest.mark.parametrize(("jdk", "kind"), CASES)
def test_a_stub_over_the_remains_of_interpreted_frames_leads_to_its_caller(jdk, kind):
    with Jvm(jdk, "Stubs", "-XX:CompileCommand=quiet", *INTERPRETED, args=[kind]) as jvm:
        in_stub = 0
        for _ in range(100 * STOPS_IN_A_STUB):
            result = jweft("vthreads", "--json", "--hidden", "--pid", jvm.pid)
            worker = named(result.records("thread"), "worker")
            assert not re.search("StubRoutines|arraycopy|fill", worker["error"] or "")
            frames = worker["frames"]
            if (
                frames
                and frames[0]["kind"] == "stub"
                and not re.match(NO_ROUTINE, frames[0]["method"])
                and not is_resting(frames)
            ):
                own = [it["method"] for it in frames if it["class"] == "Stubs"]
                assert own[:2] == ["work", "descend"], own
                assert own[-3:] == ["step", "loop", "lambda$main$0"], own
                in_stub += 1
            if in_stub == STOPS_IN_A_STUB:
                break
        assert in_stub == STOPS_IN_A_STUB
