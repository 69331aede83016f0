"""`jprint` and `jobject` show values as the program itself does."""

import re
import shlex

import pytest

from checkout import locals_of, place, plain
from harness import SHELL, Jvm, jweft

full = pytest.mark.full
VMS = ["8", "21", "25", "27", "openj9", *(pytest.param(it, marks=full) for it in (11, 17, 26, 28))]
# Their iterators start at a place of their own, or go backwards.
UNORDERED = re.compile(
    r"Hashtable|Properties|WeakHashMap|ImmutableCollections\$(Set|Map)|HashMap\$V"
)


@pytest.fixture(scope="module", params=VMS, ids=str)
def any_vm(request):
    with Jvm(str(request.param), "Values") as jvm:
        yield jvm


@pytest.fixture(scope="module")
def jvm():
    with Jvm("25", "Values") as jvm:
        yield jvm


def jprint(jvm, expression, options=""):
    return SHELL.run(jvm, f"jprint {shlex.quote(expression)} {options}")


def as_java(content):
    value = content["value"]
    return "null" if value is None else value.get("text", value.get("preview"))


def test_each_collection_holds_what_its_iterator_gives(any_vm):
    truth = [it.split("|") for it in any_vm.ask("contents").split("\t")]
    _, *objects = jprint(any_vm, "Values.COLLECTIONS", "--depth 2 --json").ok().records()
    by_address = {it["address"]: it for it in objects}
    assert len(truth) == len(objects[0]["elements"]) > 45
    for (name, *expected), entry in zip(truth, objects[0]["elements"], strict=True):
        shown = by_address[entry["value"]["address"]]
        texts = [
            f"{as_java(it['key'])}={as_java(it)}" if "key" in it else as_java(it)
            for it in shown["elements"]
        ]
        if UNORDERED.search(name):
            texts, expected = sorted(texts), sorted(expected)
        assert (as_java(entry["key"]), texts) == (name, expected)
        assert shown.get("count", len(texts)) == len(texts), name


def test_boxes_enums_and_big_numbers_read_as_their_tostring(any_vm):
    [scalars] = jprint(any_vm, "Values.SCALARS", "--json").ok().records("object")
    assert len(scalars["elements"]) == 13
    for entry in scalars["elements"]:
        assert as_java(entry) == as_java(entry["key"])


def test_an_exceptions_trace_is_the_one_that_java_prints_later(any_vm):
    def traces():
        [thrown] = jprint(any_vm, "Values.thrown", "--json").ok().records("object")
        # A collection may move them between two looks.
        return [{**it, "address": None} for it in thrown["exceptions"]]

    before, printed, after = traces(), any_vm.ask("trace"), traces()
    assert before == after
    refusal, suppressed, cause = before
    assert (suppressed["suppressed_by"], cause["cause_of"]) == (0, 0)
    assert (cause["class"], cause["message"]) == (
        "java.lang.NumberFormatException",
        'For input string: "x"',
    )
    # Java leaves out the frames that an exception shares with the one around it.
    ours = [*refusal["trace"], *suppressed["trace"][:-1], *cause["trace"][:-1]]
    assert ours == re.findall(r"\tat (?:java\.base/)?([^|]+)", printed) and len(ours) > 45
    text = jprint(any_vm, "Values.thrown").stdout
    assert "int code = 402" in text and "39 more frames in the same place" in text


def test_an_exception_shows_its_own_fields_and_a_trace_that_was_emptied(any_vm):
    text = jprint(any_vm, "Values.EMPTIED").ok().stdout
    assert re.search(r'file = \S+ "/no/such"', text) and "Values.java" not in text


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ('Values.KEYS["text"]', "of text"),
        ("Values.KEYS[5]", "of 5"),
        ("Values.KEYS[6]", "of 6"),
        ("Values.KEYS[ -7L ]", "of -7"),
        ("Values.KEYS['c']", "of c"),
        ("Values.KEYS[true]", "of true"),
        ("Values.KEYS[null]", "of null"),
        (r'Values.KEYS["é\ud83e\uddf5"]', "of é🧵"),
        ("Values.KEYS[Values.Colour.GREEN]", "of GREEN"),
        ("Values.KEYS[Values$Colour.GREEN];", "of GREEN"),
        ("Values.KEYS[Values.TREE.left.left.left.left.left.left.left.depth]", "of 5"),
        ('Values.LARGE["key-31337"].value', 31337),
        ("Values.LARGE.size", 50_000),
        ("Values.BINARY.length", 5000),
        ("Values.BINARY[1]", 65),
        ("Values.BASKET[0][1]", ord("e")),
        ("Values.BASKET.size", -1),
        ("java.lang.Integer.MAX_VALUE", 2**31 - 1),
        ("Integer.MIN_VALUE", -(2**31)),
        ("Values.NOTHING", None),
    ],
)
def test_a_path_reads_statics_elements_and_entries(jvm, expression, value):
    [record] = jprint(jvm, expression, "--json").ok().records("value")
    assert plain(record) == value


def test_a_path_may_begin_with_an_address_as_it_was_printed(jvm):
    [tree] = jprint(jvm, "Values.TREE", "--json").ok().records("object")
    for address in (tree["address"], tree["address"].upper()):
        assert jprint(jvm, f"{address}.left.depth").ok().stdout.endswith(" = 11\n")


@pytest.mark.parametrize(
    ("expression", "status", "marked", "message"),
    [
        ("Values.TREE.lft", 1, "lft", "Values$Node has no field lft. It has left, right, depth"),
        ("Values.NOTHING.x", 1, "Values.NOTHING", "this is null"),
        ("Values.BASKET[1]", 1, "[1]", "the index 1 is out of range: it has 1 element"),
        ("Values.BINARY[-1]", 1, "[-1]", "out of range: it has 5,000 elements"),
        ('Values.KEYS["txt"]', 1, '["txt"]', "lacks such a key. It has null, "),
        ('Values.BASKET["a"]', 1, '["a"]', "only a map takes a key"),
        ("Values.TREE[0]", 1, "[0]", "is no array, string, collection or map"),
        ("java.util.Nope.X", 1, "java", "java.util.Nope.X names no class that is loaded"),
        ("Node.x", 1, "Node", "several classes are called Node"),
        ("0x10.x", 1, "0x10", "not in the"),
        ("Values.BASKET.size()", 2, "size", "no method can be called"),
        ("Values.TREE.depth + 1", 2, "+", "only fields and indexes may follow"),
        ('Values.KEYS["a', 2, '"', "quotation mark is not closed"),
    ],
)
def test_a_mistake_is_pointed_at(jvm, expression, status, marked, message):
    result = jprint(jvm, expression)
    complaint, shown, marks = result.stderr.splitlines()
    assert (result.status, result.stdout, shown.strip()) == (status, "", expression)
    assert message in complaint
    assert shown[marks.index("^") : len(marks)] == marked


def test_bytes_show_as_text_or_in_hexadecimal_and_no_text_reaches_the_terminal_raw(jvm):
    assert jprint(jvm, "Values.TEXT").stdout.splitlines()[1:] == [r'  "first é\n"', '  "second"']
    _, first, _, more = jprint(jvm, "Values.BINARY", "--limit 2").stdout.splitlines()
    assert first.startswith("  0000  00 41 00") and first.endswith(" .A..............")
    assert more == "  ... and 4,968 more elements; --limit N shows more"
    statics = jprint(jvm, "Values").ok().stdout
    assert r'"pa\u001bss"' in statics and r'"\u001b[2J\u202e"' in statics
    assert not re.search("[\x1b\u202e]", statics)


def test_a_deep_object_is_cut_with_a_way_to_see_more_and_a_loop_ends(jvm):
    [tree] = jprint(jvm, "Values.TREE", "--json").ok().records("object")
    cut = SHELL.run(jvm, f"jobject {tree['address']} --depth 9").ok().stdout.splitlines()
    whole = SHELL.run(jvm, f"jobject {tree['address']} --depth 9 --all").ok().stdout.splitlines()
    assert 150 < len(cut) < 205 and "--all" in cut[-1]
    assert len(whole) == 1 + 3 * (2**9 - 1)
    loop = jprint(jvm, "Values.LOOP", "--depth 50").ok().stdout
    assert "(opened elsewhere)" in loop and '"built"' in loop
    assert "[true]" in jprint(jvm, "Values.LOOP").stdout


def test_raw_shows_a_collections_fields_and_so_do_jobjects_records(jvm):
    [basket] = jprint(jvm, "Values.BASKET", "--json").ok().records("object")
    assert [it["name"] for it in basket["fields"]] == ["size", "owner"]
    assert "elementData" in jprint(jvm, "Values.BASKET", "--raw").ok().stdout
    [record] = SHELL.run(jvm, f"jobject {basket['address']} --json").ok().records()
    assert "elementData" in [it["name"] for it in record["fields"]] and "elements" not in record


def test_values_are_written_to_a_private_file(jvm, tmp_path):
    jweft("jprint", "Values.TEXT", "--pid", jvm.pid, "-o", tmp_path / "value").ok()
    assert (tmp_path / "value").stat().st_mode & 0o077 == 0


APART = ["-XX:CompileCommand=dontinline,Apart::rest", "-XX:CompileCommand=dontinline,Apart::work"]


@pytest.mark.parametrize(
    "vm", ["21", "25", "27", *(pytest.param(it, marks=full) for it in (26, 28))]
)
def test_a_local_that_the_compiler_took_apart_is_put_together(vm):
    with Jvm(str(vm), "Apart", "-Xbatch", *APART) as jvm:
        frame = "--id {} --frame {}".format(*place(jvm, "apart", "work"))
        text = SHELL.run(jvm, f"jlocals {frame}").ok().stdout
        fields = ["flag", "label", "first", "wide", "little", "second", "real", "inner.first"]
        paths = [*(f"box.{it}" for it in fields), "pair[1]", "pair.length"]
        values = [plain(jprint(jvm, it, f"{frame} --json").ok().records()[0]) for it in paths]
        gone = jprint(jvm, "seed", frame)
    assert re.search(r"box = Apart\$Box \{.*first=11.*<put together", text)
    assert values == [10, "boxed", 11, 1 << 40, -2, 12, 2.5, 99, -10, 2]
    assert gone.status == 1 and "optimised away" in gone.stderr


@pytest.mark.parametrize(
    ("compiled", "known"),
    [
        ("Apart.work*", {"seed": 10, "big": 1 << 40, "real": 2.5, "fourth": 4, "fifth": 5}),
        ("Apart.work*|Apart.call*", {"fifth": 5}),
    ],
    ids=["called by the interpreter", "called by compiled code"],
)
def test_openj9_gives_the_primitive_arguments_that_a_compiled_frame_is_sure_to_have(
    compiled, known
):
    jit = f"-Xjit:disableAsyncCompilation,count=10,limit={{{compiled}}},dontInline={{Apart.*}}"
    with Jvm("openj9", "Apart", jit) as jvm:
        frame = "--id {} --frame {}".format(*place(jvm, "apart", "work"))
        result = SHELL.run(jvm, f"jlocals {frame} --json")
    assert result.records()[0]["frame"]["kind"] == "compiled"
    assert {name: it for name, it in locals_of(result).items() if name != "label"} == known


@pytest.mark.parametrize("vm", ["8", "25", "openj9"])
def test_a_name_means_the_field_that_javac_took_it_for(vm):
    with Jvm(vm, "Hiding") as jvm:
        seen = [it.split() for it in jvm.ask("seen").split("|") if it]
        assert len(seen) == 12
        for method, expression, value in seen:
            where = "--id {} --frame {}".format(*place(jvm, "main", method))
            [record] = jprint(jvm, expression, f"{where} --json").ok().records("value")
            assert record["value"] == int(value), (method, expression)
        assert "int y (of Hiding$Base) = 4\n" in jprint(jvm, "this", where).stdout
