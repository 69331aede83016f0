"""What fills the heap and what keeps it: `jheap`, `jobject --path`, and `why`."""

import re
import signal
import subprocess

import pytest

import jdmpview
from harness import SHELL, Jvm, jdks
from harness.jvm import SOURCES, jars
from planting import field, replaced
from procfs import suspend

LINKS = 100_000
COMPACT = "-XX:+UseCompactObjectHeaders"
ORDERS = "Hoard.ORDERS"
LINK_LIST = "jheap --class Hoard.Link$ --all --json"


def sweep(*values):
    return pytest.param(*values, marks=pytest.mark.full)


HEAPS = [
    ("25", "-XX:+UseG1GC"),
    ("25", f"-XX:+UseZGC {COMPACT}"),
    ("21", "-XX:+UseParallelGC"),
    sweep("21", "-XX:+UseShenandoahGC"),
    sweep("21", "-XX:+UseZGC"),
    sweep("25", f"-XX:+UseSerialGC {COMPACT}"),
    sweep("25", "-XX:+UseShenandoahGC"),
    sweep("27", "-XX:+UseG1GC"),
]


def start(jdk="25", flags=None, links=LINKS):
    flags = flags or ("-Xmn32m" if jdk == "openj9" else "-XX:+UseSerialGC")
    return Jvm(jdk, "Hoard", "-Xmx128m", *flags.split(), args=[links, 0])


@pytest.fixture(scope="module", params=["25", "openj9"])
def hoard(request):
    with start(request.param) as jvm:
        jvm.ask("gc")
        jvm.ask("drop")
        jvm.settle()
        yield jvm


def own_histogram(jvm, *options):
    options = [it.removeprefix("-") if jvm.jdk.openj9 else it for it in options]
    rows = re.findall(
        r"^ *\d+:? +(\d+) +(\d+) +(\S+)", jvm.jcmd("GC.class_histogram", *options), re.M
    )
    return {name: (int(count), int(size)) for count, size, name in rows}


def histogram(target, options=""):
    records = SHELL.run(target, f"jheap --json {options}").ok().records("class")
    return {it["class"]: (it["instances"], it["bytes"]) for it in records}


@pytest.mark.parametrize(("jdk", "flags"), HEAPS)
def test_counts_and_bytes_are_the_jvms_own(jdk, flags):
    with start(jdk, flags) as jvm:
        own_histogram(jvm)
        jvm.settle()
        theirs = own_histogram(jvm, "-all")
        jvm.settle()
        ours, live = histogram(jvm), histogram(jvm, "--live")
        assert "careful traces" not in SHELL.run(jvm, "jheap --live --stats").stderr
        kept = SHELL.run(jvm, "jheap --retainers --json").ok().records("retainer")
    assert ours == theirs
    for name in ("Hoard$Order", "Hoard$Link", "Hoard$Held", "java.lang.VirtualThread"):
        assert live[name] == theirs[name]
    assert kept[0]["name"] == ORDERS


def test_the_retainers_are_named_with_exactly_what_they_keep(hoard, frontend):
    sizes = {name: size // count for name, (count, size) in own_histogram(hoard, "-all").items()}
    found = frontend.run(hoard, "jheap --retainers --json").ok().records("retainer")
    orders, leak, tables, chain = found[:4]
    # The map, its table, and each entry's node, order, body and key, unless that is cached.
    assert (orders["name"], orders["objects"]) == (ORDERS, 2 + 4 * 20_000 - 128)
    assert (leak["threads"], "Hoard.leak" in leak["name"]) == (1000, True)
    assert 1000 * 4016 < leak["bytes"] < 1000 * 8000
    assert (tables["name"], tables["objects"]) == ("Hoard.services.tables", 301)
    assert (chain["name"], chain["objects"]) == ("Hoard.chain", LINKS + 1)
    assert chain["bytes"] == LINKS * sizes["Hoard$Link"] + sizes["Hoard$Last"]


@pytest.mark.parametrize("jdk", ["25", "openj9"])
def test_another_analyser_finds_as_many_retained_objects_in_our_heap_dump(jdk, tmp_path):
    with start(jdk, links=2000) as jvm:
        core = jvm.kernel_core()
        SHELL.run(core, f"vthreads export --format hprof -o {tmp_path}/heap").ok()
        found = SHELL.run(core, "jheap --retainers --json").ok().records("retainer")
    ours = {
        it["path"]["links"][-1]["address"]: it["objects"]
        for it in found
        if it["name"].startswith("Hoard.")
    }
    command = [jdks.jdk("25").tool("java"), "-cp", jars("newest"), SOURCES / "Dominated.java"]
    theirs = subprocess.check_output([*command, tmp_path / "heap", *ours], text=True)
    assert len(ours) >= 2 and list(map(int, theirs.split())) == list(ours.values())


@pytest.mark.parametrize(
    ("jdk", "flags"), [sweep("25", "-XX:+UseG1GC"), ("25", "-XX:+UseZGC"), ("openj9", None)]
)
def test_what_only_running_compiled_code_holds_is_alive(jdk, flags, tmp_path):
    with start(jdk, flags, links=0) as jvm:
        jvm.ask("spin")
        for _ in range(3):
            assert histogram(jvm, "--live")["Hoard$Held"][0] == 5001
        SHELL.run(jvm, f"vthreads export --format hprof -o {tmp_path}/heap").ok()
    assert (tmp_path / "heap").read_bytes().count(b"ONLYMINE") == 1


def test_what_a_busy_openj9_has_freed_is_never_alive():
    with start("openj9", "-Xmn2m", links=0) as jvm:
        jvm.ask("churn")
        for _ in range(10):
            suspend(jvm)
            found = SHELL.session(jvm, [f"{LINK_LIST} --live", LINK_LIST])
            jvm.process.send_signal(signal.SIGCONT)
            jvm.ask("drop")
            live, scanned = ({it["address"] for it in each.records("object")} for each in found)
            assert live <= scanned


def test_damage_that_a_trace_meets_is_named_and_costs_no_more_than_it_must():
    with start("25", "-XX:+UseSerialGC -XX:-UseCompressedOops", links=2000) as jvm:
        jvm.ask("drop")
        remains = int(instance(jvm, "Dropped"), 16)
        jvm.ask("gc")
        core = jvm.kernel_core()
        [link, *_] = SHELL.run(core, f"{LINK_LIST} --live").records("object")
        order = SHELL.run(core, "jheap --live --class Hoard.Order$ --json").records("object")[0]
        order, body = order["address"], int(field(core, order["address"], "body"), 16)
        assert "careful" not in SHELL.run(core, "jheap --live --stats").ok().stderr
        for wrong in (remains, int(link["address"], 16) + 1):
            with replaced(core, order, "<Q", body, wrong):
                result = SHELL.run(core, "jheap --live --json")
            counts = {it["class"]: it["instances"] for it in result.records("class")}
            assert result.status == 3 and f"{order}: it refers to {wrong:#x}" in result.stderr
            assert counts["Hoard$Link"] == 2000 and "Hoard$Dropped" not in counts
        with replaced(core, hex(body), "<i", 400, 5_000_000):
            assert SHELL.run(core, "jheap --live").status == 3


@pytest.mark.parametrize("jdk", ["25", "openj9"])
def test_memory_that_no_one_strong_reference_keeps_is_named_too(jdk):
    with start(jdk, links=0) as jvm:
        jvm.ask("spread")
        found = SHELL.run(jvm, "jheap --retainers --json").ok().records("retainer")
    kept = {it["name"]: it["bytes"] for it in found}
    assert kept["the finalizers that have yet to run"] > 499 * 10_000
    assert kept["soft references"] > 6_000_000
    assert any("FutureTask with several owners" in it["name"] for it in found)


def instance(target, name):
    [found] = SHELL.run(target, f"jheap --class 'Hoard${name}' --json").ok().records("object")
    return found["address"]


def path(target, name):
    line = f"jobject {instance(target, name)} --path"
    records, text = SHELL.session(target, [f"{line} --json", line])
    return records.ok().records("path")[0], text.ok().stdout


def test_a_path_begins_at_the_local_of_an_unmounted_thread(hoard):
    record, text = path(hoard, "Held")
    [holder] = SHELL.run(hoard, "vthreads --name holder --json").records("thread")
    assert (record["strength"], record["root_thread"]) == ("strong", holder["id"])
    local, element = record["links"]
    assert (local["name"], local["frame"]["method"], element["index"]) == ("mine", "hold", 1)
    assert '"holder"' in text and "local mine" in text


def test_what_only_the_vm_or_the_launcher_keeps_is_no_garbage():
    with start(flags="-Xcomp -XX:CompileOnly=Hoard::main", links=0) as jvm:
        jvm.ask("gc")
        jvm.settle()
        found = SHELL.run(jvm, "jheap --class OutOfMemoryError$ --json").ok().records("object")
        [spare] = SHELL.run(jvm, f"jobject {found[0]['address']} --path --json").records("path")
        arrays = SHELL.run(jvm, "jheap --class 'java.lang.String[]' --json").ok().records("object")
        lines = [f"jobject {it['address']} --path" for it in arrays if it["length"] == 2]
        paths = [it.ok().stdout for it in SHELL.session(jvm, lines)]
    assert (spare["strength"], spare["root"]) == ("strong", "vm")
    # The compiled `main` is done with its arguments.
    assert any('"main"' in it and "in a JNI local reference" in it for it in paths), paths


@pytest.mark.parametrize("jdk", ["25", "openj9"])
def test_a_lambda_is_its_method_in_text_and_its_class_in_records(jdk):
    method = "java.lang.Object::toString"
    with start(jdk, links=0) as jvm:
        jvm.ask("capture")
        record, way = path(jvm, "Captured")
        name = record["links"][0]["class"]
        lines = ["--all", "--retainers", f"--class {method}", f"--class '{name}'"]
        texts = [it.ok().stdout for it in SHELL.session(jvm, [f"jheap {it}" for it in lines])]
    assert "$$Lambda" in name
    for text in [way, *texts]:
        assert method in text and name not in text, text
    assert all(it.startswith("20,000 instances") for it in texts[2:])


def test_a_long_path_is_folded(hoard):
    record, text = path(hoard, "Last")
    assert (record["root"], record["root_class"]) == ("class", "Hoard")
    assert sum(it.get("omitted", 1) for it in record["links"]) == LINKS + 1
    assert record["links"][0]["field"] == "chain" and len(text.splitlines()) < 20


def test_garbage_and_what_is_weakly_held_are_said_to_be_so(hoard):
    (dropped, text), (faint, _) = path(hoard, "Dropped"), path(hoard, "Faint")
    assert dropped["strength"] is None and "is garbage" in text
    assert (faint["strength"], faint["links"][-1]["field"]) == ("weak", "referent")
    assert {"Hoard$Dropped", "Hoard$Faint"} <= set(histogram(hoard)) - set(
        histogram(hoard, "--live")
    )
    inside = SHELL.run(hoard, f"jobject {int(instance(hoard, 'Services'), 16) + 8:#x} --path")
    assert inside.status == 1 and "8 bytes into the Hoard$Services" in inside.stderr


@pytest.mark.parametrize("hoard", ["25"], indirect=True)
def test_stack_chunks_are_shown_by_the_stacks_that_own_them(hoard):
    result = SHELL.run(hoard, "jheap --json").ok()
    leaks = [
        it for it in result.records("stacks") if any(f["method"] == "leak" for f in it["frames"])
    ]
    assert sum(it["threads"] for it in leaks) == 1000
    chunks = [it for it in result.records("class") if it["class"].endswith("StackChunk")]
    assert sum(it["bytes"] for it in result.records("stacks")) == chunks[0]["bytes"]


def test_a_pattern_that_is_none_is_refused_before_the_jvm_is_stopped(hoard):
    result = SHELL.run(hoard, "jheap --class '(' --stats")
    assert result.status == 2 and "no regular expression" in result.stderr
    assert "paused" not in result.stderr


@pytest.mark.parametrize("jdk", [sweep("21"), "25"])
def test_the_core_of_an_out_of_memory_error_names_the_field_that_keeps_the_heap(jdk):
    with start(jdk, "-Xmx48m -XX:+CrashOnOutOfMemoryError") as jvm:
        jvm.send("overflow")
        records, text = SHELL.session(jvm.await_core(), ["why --json", "why"])
    assert records.records("class")[0]["class"] == "[B"
    assert records.records("retainer")[0]["name"] == ORDERS
    assert re.search(rf"{ORDERS} keeps [\d.]+ MiB, [67]\d% of the live heap", text.stdout), (
        text.stdout
    )


@pytest.mark.parametrize("request_", ["overflow", "gulp"])
def test_so_does_the_dump_that_openj9_writes_for_it(request_):
    dump = "-Xdump:system:events=systhrow,filter=*OutOfMemoryError,file=system.dmp,range=1..1"
    with start("openj9", f"-Xmx48m -Xdump:none {dump}") as jvm:
        jvm.send(request_)
        records, text = SHELL.session(jdmpview.await_dump(jvm), ["why --json", "why"])
    assert records.records("class")[0]["class"] == "[B"
    assert records.records("retainer")[0]["name"] == ORDERS
    assert "throwing an OutOfMemoryError" in text.stdout


def test_a_heap_that_was_full_is_so_no_longer_once_the_program_lets_go():
    # The heap ends at 4 GiB, so many of the JDK's negative constants are addresses of objects.
    with start("openj9", "-Xms64m -Xmx64m -Xgcpolicy:optthruput", links=0) as jvm:
        jvm.ask("swell")
        assert "Held up: the heap is full" in SHELL.run(jvm, "why").ok().stdout
        jvm.ask("drop")
        assert "heap" not in SHELL.run(jvm, "why").ok().stdout
        assert histogram(jvm, "--live")["Hoard$Held"][0] == 1


@pytest.mark.full
def test_a_heap_that_several_cores_count_gives_the_same():
    with Jvm("25", "Hoard", "-Xmx160m", "-XX:+UseG1GC", args=[0, 700_000]) as jvm:
        own_histogram(jvm)
        jvm.settle()
        theirs = own_histogram(jvm, "-all")
        jvm.settle()
        assert sum(size for _, size in theirs.values()) > 64 << 20
        assert histogram(jvm) == theirs
        first = SHELL.run(jvm, "jheap --retainers --json").ok().records("retainer")[0]
    assert (first["name"], first["objects"]) == ("Hoard.MANY", 2 + 4 * 700_000 - 127)


@pytest.mark.full
def test_a_list_of_ten_million_nodes():
    with start("25", "-Xmx512m -XX:+UseG1GC", 10_000_000) as jvm:
        first = SHELL.run(jvm, "jheap --retainers --json").ok().records("retainer")[0]
        _, text = path(jvm, "Last")
    assert (first["name"], first["objects"]) == ("Hoard.chain", 10_000_001)
    assert len(text.splitlines()) < 20
