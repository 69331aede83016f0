"""Value classes, a preview of JDK 28: flat fields are read, and flat arrays are reported."""

import pytest

from comparisons import local
from harness import SHELL, Jvm, assert_matches_truth, named

pytestmark = pytest.mark.full
# One method stays in the interpreter, which passes references, so its compiled callee unpacks them.
COMPILERS = [
    "-Xbatch",
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=dontinline,ValueClasses::takesFields",
    "-XX:CompileCommand=exclude,ValueClasses::passesReferences",
    "-XX:CompileCommand=exclude,ValueClasses::rest",
]


@pytest.fixture(scope="module", params=["-XX:+UseG1GC", "-XX:+UseZGC"])
def core(request):
    with Jvm("28", "ValueClasses", *COMPILERS, request.param, preview=True) as jvm:
        jvm.ask("gc")
        yield jvm.kernel_core()


def fields(core, address):
    [record] = SHELL.run(core, f"jobject --json {address}").ok().records("object")
    return {field["name"]: field["value"] for field in record["fields"]}


def holder(core):
    return fields(core, local(core, core.truth(), "holder", "holder")["value"]["address"])


def test_stacks_with_extended_frames_are_the_jvms_own(core):
    result = SHELL.run(core, "vthreads --json --stacks --platform --scan").ok()
    assert_matches_truth(result.records("thread"), core.truth())
    for name in ("extended", "extended-platform"):
        frames = named(result.records("thread"), name)["frames"]
        assert ("takesFields", "compiled") in {(it["method"], it["kind"]) for it in frames}
    SHELL.run(core, "vthreads check").ok()


def test_a_flat_field_is_given_as_its_values_fields(core):
    found = holder(core)
    expected = {
        "count.$nonNull": True,
        "count.value": 1234567,
        "absent.$nonNull": False,
        "point.$nonNull": True,
        "point.x": 3,
        "point.y": -4,
        "marked.mark.$nonNull": True,
        "marked.mark.value": 7,
        "marked.size": 9,
        "last": -1,
    }
    assert {name: found.get(name) for name in expected} == expected
    line = fields(core, found["line"]["address"])
    assert [line[f"from.{name}"] for name in "ah"] == [10, 17]
    assert line["label.text"]["text"] == "nested"


def test_a_flat_array_has_its_length_and_its_elements_are_reported(core):
    points = holder(core)["points"]
    assert (points["class"], points["length"]) == ("[LValueClasses$Point;", 3)
    result = SHELL.run(core, f"jobject {points['address']}")
    assert result.status == 3
    assert "holds flat values" in result.stdout + result.stderr


def test_a_heap_dump_has_what_only_flat_values_refer_to(core, tmp_path):
    path = tmp_path / "heap.hprof"
    result = SHELL.run(core, f"vthreads export --format hprof --output {path}")
    assert result.status == 3
    [warning] = [line for line in result.stderr.splitlines() if line.startswith("warning")]
    assert "holds flat values" in warning
    for text in (b"in a flat field", b"in a flat array"):
        # Once in the literal, and once in its copy.
        assert path.read_bytes().count(text) >= 2
