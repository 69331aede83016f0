"""The debuggers print what JNI's handles stand for, and `jwhatis` says what any address is."""

import re

import pytest

from checkout import place, plain
from harness import GDB, LLDB, NEWEST_GDB, NEWEST_LLDB, SHELL, Jvm, named
from native_code import checkout_library

full = pytest.mark.full
ORDER = r'-> 0x\w+ Checkout\$Order \{serial=9000000001, customer="Ada", status=PAID'
STALE = "<a stale JNI reference"
# The variables of Java_Checkout_hold.
PRINTED = {
    "order": ORDER,
    "body": r'-> 0x\w+ byte\[13\] "\{\\"paid\\":true\}"',
    "type": r"-> 0x\w+ java.lang.Class class Checkout\$Order",
    "customer": r'-> 0x\w+ java.lang.String "Ada"',
    "kept_order": rf"\(global\) {ORDER}",
    "weak_order": rf"\(weak global\) {ORDER}",
    "collected": "<a weak JNI reference whose object has been collected>",
    "deleted_local": STALE,
    "deleted_global": STALE,
    "wild": STALE,
    "nothing": "(0x0+|NULL|nullptr)$",
    "total_method": r"Checkout.total\(Checkout\$Order, boolean\)",
    "opened_field": "static int Checkout.opened",
    "customer_field": r"java.lang.String Checkout\$Order.customer",
}


def in_hold(debugger, target):
    """The commands that select the C function in which "holder" rests."""
    frames = "lldb.process.GetSelectedThread()"
    index = f"[it.name for it in {frames}].index('Java_Checkout_hold')"
    select = "frame function Java_Checkout_hold"
    if debugger in (LLDB, NEWEST_LLDB):
        select = debugger.python(f"_ = {frames}.SetSelectedFrame({index})")
    return [f"jthread {place(target, 'holder', 'hold')[0]}", select]


def check_printing(debugger, target):
    show = "print" if debugger in (GDB, NEWEST_GDB) else "v"
    names = [*PRINTED, "class"]
    globals_ = ("kept_order", "weak_order", "collected")
    commands = [f"{'print' if it in globals_ else show} {it}" for it in names]
    paths = ["order.items[0].sku", "kept_order.customer", "deleted_local", "collected", "nothing.x"]
    commands += [*(f"jprint {it} --json" for it in paths), "jobject order --json"]
    _, _, *said = debugger.session(target, [*in_hold(debugger, target), *commands])
    for pattern, result in zip([*PRINTED.values(), "class Checkout$"], said, strict=False):
        assert re.search(pattern, result.stdout.strip()), result
    *_, sku, customer, stale, collected, null, order = said
    assert [plain(it.records()[0]) for it in (sku, customer)] == ["tea", "Ada"]
    assert "stale JNI reference" in stale.stderr and "has been collected" in collected.stderr
    assert "this is null" in null.stderr
    assert order.records()[0]["class"] == "Checkout$Order"


@pytest.mark.parametrize(
    ("vm", "kind", "debugger"),
    [
        ("21", "live", GDB),
        ("25", "core", NEWEST_GDB),
        ("25", "live", LLDB),
        ("21", "core", NEWEST_LLDB),
        ("27", "core", NEWEST_GDB),
        ("openj9", "core", GDB),
        ("openj9", "live", NEWEST_LLDB),
        pytest.param("26", "live", GDB, marks=full),
        pytest.param("28", "live", GDB, marks=full),
    ],
    ids=str,
)
def test_print_shows_what_a_handle_or_an_id_is(checkout, vm, kind, debugger):
    check_printing(debugger, checkout(vm, kind))


@pytest.mark.parametrize(
    "flags",
    [
        ["-Xcomp", "-XX:CompileCommand=compileonly,Checkout::*", "-XX:+UseZGC"],
        pytest.param(["-XX:+UseShenandoahGC", "-XX:+UseCompactObjectHeaders"], marks=full),
        pytest.param(["-Xcheck:jni", "-XX:+UseParallelGC"], marks=full),
    ],
    ids=" ".join,
)
def test_so_it_does_beneath_compiled_code_and_under_other_collectors(flags):
    with Jvm("25", "Checkout", *flags, args=[checkout_library()]) as jvm:
        check_printing(GDB, jvm)


@pytest.mark.parametrize("debugger", [GDB, NEWEST_GDB, LLDB, NEWEST_LLDB], ids=str)
@pytest.mark.parametrize("vm", ["25", "openj9"])
def test_jwhatis_takes_the_debuggers_expressions(checkout, vm, debugger):
    core = checkout(vm, "core")
    expected = {
        "order": ("handle", "local"),
        "kept_order": ("handle", "global"),
        "env": ("thread", "ForkJoinPool-1-worker-"),
        "total_method": ("method-id", "Checkout.total("),
        "*(void**)total_method": ("method", "Checkout.total("),
        "opened_field": ("field-id", "static int Checkout.opened"),
        "&order": ("stack", "holder"),
        "$pc": ("library", "Java_Checkout_hold"),
        "wild": ("unmapped", ""),
    }
    commands = [f"jwhatis --json {it}" for it in expected]
    _, _, *said = debugger.session(core, [*in_hold(debugger, core), *commands])
    for (kind, name), result in zip(expected.values(), said, strict=True):
        [record] = result.ok().records()
        assert record["kind"] == kind and name in (record["name"] or ""), record


def whatis(target, address):
    return SHELL.run(target, f"jwhatis {address:#x} --json").ok().records()[0]


@pytest.mark.parametrize("vm", ["21", "27", "openj9"])
def test_jwhatis_knows_objects_their_insides_and_the_stacks_of_threads(checkout, vm):
    core = checkout(vm, "core")
    (_, number), clerk = place(core, "clerk with a long name", "serve"), "clerk with a long name"
    thread = named(core.truth(), clerk)["id"]
    [record] = SHELL.run(core, f"jlocals --id {thread} --frame {number} --json").ok().records()
    order = next(it for it in record["locals"] if it["name"] == "order")
    address = int(order["value"]["address"], 16)
    found = whatis(core, address)
    assert (found["kind"], found["name"]) == ("object", "Checkout$Order")
    inside = [whatis(core, address + offset) for offset in range(8, 40, 4)]
    assert {it["object"] for it in inside} == {order["value"]["address"]}
    assert "its field serial" in [it["detail"] for it in inside]
    slot = whatis(core, int(order["location"], 16))
    assert slot["kind"] == "stack" and clerk in slot["name"]
    assert [it["method"] for it in slot["frames"]] == ["serve"]
    assert slot["detail"] == "the variable order"
    assert SHELL.run(core, "jwhatis 0X10").stdout == "0x10 is not mapped\n"


def test_jwhatis_knows_a_compressed_reference_and_a_mapped_file():
    with Jvm("25", "Values", "-Xmx5g") as jvm:
        [tree] = SHELL.run(jvm, "jprint Values.TREE --json").ok().records("object")
        found = whatis(jvm, int(tree["address"], 16) >> 3)
        assert (found["kind"], found["object"]) == ("compressed-reference", tree["address"])
        maps = open(f"/proc/{jvm.pid}/maps").read()  # noqa: SIM115
        start = int(re.search(r"(?m)^(\w+)-\w+ r--s 0+ .*/modules$", maps)[1], 16)
        found = whatis(jvm, start + 100)
        assert (found["kind"], found["offset"]) == ("file", 100) and "lib/modules" in found["name"]


@pytest.mark.parametrize("vm", ["8", "21", "27", pytest.param("25", marks=full)])
def test_jwhatis_names_the_stubs_and_codelets_that_the_vm_lists(vm):
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+PrintStubCode", "-XX:+PrintInterpreter"]
    with Jvm(vm, "Values", *flags) as jvm:
        listing = "".join(jvm.output)
        stubs = re.findall(r"StubRoutines::(\w*arraycopy\w*)(?: \(.*\))? \[0x0*(\w+), ", listing)
        codelets = re.findall(r"(?m)^(\w+)  \d+ \w+  \[0x0*(\w+), ", listing)
        assert len(stubs) > 10 and len(codelets) > 100
        for kind, some in (("stub", stubs[::6]), ("interpreter", codelets[::60])):
            for name, start in some:
                found = whatis(jvm, int(start, 16) + 1)
                assert (found["kind"], found["name"]) == (kind, name)


def test_jwhatis_names_compiled_methods_with_the_tier_that_jcmd_gives():
    with Jvm("25", "Apart", "-Xbatch", "-XX:-UseCodeCacheFlushing") as jvm:
        listing = jvm.jcmd("Compiler.codelist")
        compiled = re.findall(r"(?m)^\d+ ([1-4]) 0 (Apart\.\w+)\S* \[\w+, (\w+) ", listing)
        assert compiled
        for tier, method, start in compiled:
            found = whatis(jvm, int(start, 16))
            assert (found["kind"], found["offset"]) == ("code", 0)
            assert found["name"].startswith(f"{method}(") and f"tier {tier}" in found["detail"]
