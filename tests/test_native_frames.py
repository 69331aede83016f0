"""`cstack --native` and crash cores, on a JNI library and foreign-function calls."""

import contextlib
import functools
import re
import shutil
import signal
import subprocess

import pytest

from harness import SHELL, Jvm, cores, frames_of, jweft, named, require
from harness.tools import PATIENCE
from native_code import line_of, woven_library

full = pytest.mark.full
COMPILED = ("-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,Woven::*")
VMS = [
    pytest.param(("21",), id="21"),
    pytest.param(("25", "-XX:+UseZGC", *COMPILED), id="25-zgc-compiled"),
    pytest.param(("21", "-XX:+UseZGC", *COMPILED), id="21-zgc-compiled", marks=full),
    pytest.param(("27",), id="27"),
    pytest.param(("26", *COMPILED), id="26-compiled", marks=full),
    pytest.param(("28", *COMPILED), id="28-compiled", marks=full),
    pytest.param(("temurin25",), id="temurin25", marks=full),
    pytest.param(("openj9",), id="openj9"),
]

# The frames of woven.c and Woven.java beneath `inner`, and above it in a thread at rest.
BENEATH = [
    "Java_Woven_inner",
    "Woven.inner",
    "Woven.callback",
    "call_java",
    "Java_Woven_outer",
    "Woven.outer",
    "Woven.enter",
]
AT_REST = ["rest", "inlined_helper", *BENEATH]
UPCALLED = ["Java_Woven_inner", "Woven.inner", "Woven.callback", "call_up", "Upcall.enter"]


def start(name, *flags, program="Woven", library=None):
    # The foreign-function API is a preview in 21, and must be compiled for each release.
    preview = program == "Upcall"
    return Jvm(name, program, *flags, args=[library or woven_library()], preview=preview)


@pytest.fixture(scope="module")
def woven():
    """`woven(jdk, *flags)`: Woven.java at rest, after a collection, with its truth."""
    with contextlib.ExitStack() as cleanup:

        @functools.cache
        def running(*vm):
            jvm = cleanup.enter_context(start(*vm))
            jvm.ask("gc")
            return jvm, jvm.truth()

        yield running


def command_for(truth, name, options=""):
    return f"cstack --native --json --id {named(truth, name)['id']} {options}"


def stack_of(target, truth, name, options=""):
    [record] = SHELL.run(target, command_for(truth, name, options)).ok().records("thread")
    return record


def ours(record):
    """The frames of the test's own code, with the signals and gaps among all frames."""
    names = []
    for frame in record["frames"]:
        names += ["..."] if frame.get("after_gap") else []
        names += [f"<{frame['signal']}>"] if "signal" in frame else []
        if frame.get("module") == "libwoven.so":
            names.append(frame["symbol"])
        elif frame.get("class") in ("Woven", "Upcall") and "lambda" not in frame["method"]:
            names.append(f"{frame['class']}.{frame['method']}")
    # HotSpot's error reporter reads wild pointers, and now and then takes signals of its own.
    while names[:2] == ["<SIGSEGV>"] * 2:
        del names[0]
    return names


def java_frames(record):
    return frames_of({"frames": [frame for frame in record["frames"] if "class" in frame]})


def build_id_of(library):
    notes = subprocess.check_output([require("readelf"), "-n", library], text=True)
    return re.search(r"Build ID: (\w+)", notes)[1]


def frame_of(record, symbol):
    [frame] = [frame for frame in record["frames"] if frame.get("symbol") == symbol]
    return frame


@pytest.mark.parametrize("vm", VMS)
def test_java_and_c_frames_come_in_their_true_order(woven, vm):
    jvm, truth = woven(*vm)
    for name, expected in {
        "rest": AT_REST,
        "platform": AT_REST,
        "signal": ["rest", "on_signal", "<SIGURG>", "take_signal", *BENEATH],
        "signal_stack": ["rest", "on_signal", "<SIGWINCH>", "take_signal", *BENEATH],
        "unmounted": [],
    }.items():
        record = stack_of(jvm, truth, name)
        assert ours(record) == expected
        assert java_frames(record) == frames_of(named(truth, name))


@pytest.mark.parametrize("vm", VMS)
def test_a_pinned_thread_and_its_carrier_share_out_the_os_stack(woven, vm):
    jvm, truth = woven(*vm)
    record = stack_of(jvm, truth, "rest", "--carrier")
    assert "native" in record["pinned"]
    assert record["frames"][record["pinned_frame"]]["method"] == "inner"
    assert record["frames"][-1]["class"] == "java.lang.VirtualThread"
    carrier = record["carrier"]
    assert ours(carrier) == []
    assert java_frames(carrier) == frames_of(named(truth, carrier["name"]))
    assert carrier["frames"][-1]["module"] == "libc.so.6"


def test_native_frames_have_lines_and_demangled_names(woven, frontend):
    jvm, truth = woven("21")
    [record] = frontend.run(jvm, command_for(truth, "rest")).ok().records("thread")
    assert ours(record) == AT_REST
    for function in ("inlined_helper", "call_java"):
        frame = frame_of(record, function)
        assert (frame["file"].endswith("/woven.c"), frame["line"]) == (True, line_of(function))
        assert frame["inlined"] == (function == "inlined_helper")
    assert record["frames"][0]["found"] == "registers"
    assert frame_of(record, "call_java")["found"] == "cfi"
    symbols = [frame.get("symbol") or "" for frame in record["frames"]]
    assert any(symbol.startswith("JavaCalls::call_helper(JavaValue*, ") for symbol in symbols)


def test_the_native_frames_on_top_are_those_that_plain_gdb_finds(woven):
    jvm, truth = woven("21")
    command = [require("gdb"), "-nx", "-batch", "-p", str(jvm.pid)]
    command += ["-ex", "set print frame-info location-and-address", "-ex", "thread apply all bt 12"]
    text = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE).stdout
    for name in ("rest", "signal", "signal_stack"):
        record = stack_of(jvm, truth, name)
        above = record["frames"][: record["pinned_frame"]]
        [theirs] = re.findall(rf"\(LWP {record['carrier']['os_tid']}\).*:\n((?:#.*\n)+)", text)
        pcs = [int(pc, 16) for pc in re.findall(r"(0x\w+) in ", theirs.split(" in ?? ")[0])]
        # gdb also infers tail calls from DWARF, which have no frame on the stack.
        tail_calls = {int(pc, 16) for pc in re.findall(r"(0x\w+) in __pthread_kill_int", theirs)}
        assert {int(frame["pc"], 16) for frame in above} == set(pcs) - tail_calls


@pytest.mark.parametrize("vm", VMS)
def test_a_smashed_stack_is_a_named_gap_and_the_rest_is_shown(woven, vm):
    jvm, truth = woven(*vm)
    result = SHELL.run(jvm, command_for(truth, "smash"))
    [record] = result.records("thread")
    assert result.status == 3
    assert "0x414141414141 is not the address of any code" in record["error"]
    assert ours(record)[:5] == ["rest", "smash", "...", "Woven.inner", "Woven.callback"]
    assert java_frames(record) == frames_of(named(truth, "smash"))
    if not jvm.jdk.openj9:
        assert ours(record)[3:] == BENEATH[1:]


def test_code_without_an_unwind_table_is_a_named_gap():
    with start("21", library=woven_library("-fno-asynchronous-unwind-tables")) as jvm:
        truth = jvm.truth()
        result = SHELL.run(jvm, command_for(truth, "rest"))
    [record] = result.records("thread")
    assert result.status == 3
    assert re.search("libwoven.so .* no unwind table", record["error"])
    assert ours(record) == ["rest", "...", *BENEATH[1:4], "...", *BENEATH[-2:]]


def test_lines_come_from_a_separate_debug_file_of_the_same_build_only(tmp_path):
    def objcopy(*words):
        subprocess.run([require("objcopy"), *words], check=True)

    library, debug = tmp_path / "libwoven.so", tmp_path / "libwoven.debug"
    objcopy("--only-keep-debug", "--compress-debug-sections", woven_library(), debug)
    objcopy("--strip-all", f"--add-gnu-debuglink={debug}", woven_library(), library)
    build_id = build_id_of(library)
    by_id = tmp_path / f"root/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    by_id.parent.mkdir(parents=True)
    with start("21", library=library) as jvm:
        truth = jvm.truth()
        linked = stack_of(jvm, truth, "rest")
        debug.rename(by_id)
        found_by_id = stack_of(jvm, truth, "rest", f"--sysroot {tmp_path}/root")
        objcopy("--only-keep-debug", woven_library("-O1"), debug)
        stripped = stack_of(jvm, truth, "rest")
    for record in (linked, found_by_id):
        assert ours(record) == AT_REST
        assert frame_of(record, "call_java")["line"] == line_of("call_java")
    # A static function has no name left, and takes no neighbour's.
    assert ours(stripped) == [None, *BENEATH[:3], None, *BENEATH[4:]]
    assert frame_of(stripped, "Java_Woven_outer")["line"] is None


def crash(request, *vm, **options):
    """The crash and thread records of the core that a request leaves."""
    with start(*vm, **options) as jvm:
        jvm.send(request)
        result = SHELL.run(jvm.await_core(), "cstack --native --json").ok()
    return result.records("crash")[0], result.records("thread")[0]


@pytest.fixture(scope="module")
def segv_core(tmp_path_factory):
    """The core of a SIGSEGV in JNI code, and the library that it happened in."""
    library = tmp_path_factory.mktemp("library") / "libwoven.so"
    shutil.copy(woven_library(), library)
    with start("21", *cores.WITHOUT_FILES, library=library) as jvm:
        jvm.send("segv")
        yield jvm.await_core(), library


def test_a_crash_in_jni_code_is_explained_from_its_core_alone(segv_core, frontend):
    core, _ = segv_core
    results = frontend.session(core, ["cstack --native --json", "vthreads"])
    report, record = results[0].ok().records()
    assert (report["signal"], report["address"]) == ("SIGSEGV", "0x10")
    assert report["frame"]["symbol"] == "write_nowhere"
    assert report["frame"]["line"] == line_of("write_nowhere")
    assert (report["thread"]["name"], report["thread"]["virtual"]) == ("segv", True)
    assert report["carrier"]["name"] == record["carrier"]["name"]
    assert ours(record) == ["<SIGSEGV>", "write_nowhere", *BENEATH]
    assert results[1].stdout.startswith(
        "The JVM crashed with SIGSEGV at address 0x10\n  in write_nowhere ("
    )
    # The JVM's own report of the same crash.
    log = next(core.path.parent.glob("hs_err*.log")).read_text()
    pc, tid = re.search(r"SIGSEGV \(0xb\) at pc=(\w+), pid=\d+, tid=(\d+)", log).groups()
    assert (int(report["frame"]["pc"], 16), report["os_tid"]) == (int(pc, 16), int(tid))


def test_a_missing_or_different_library_costs_only_its_own_frames(segv_core, tmp_path):
    core, library = segv_core
    moved = tmp_path / library.relative_to("/")
    moved.parent.mkdir(parents=True)
    shutil.move(library, moved)
    try:
        without = SHELL.run(core, "cstack --native --json")
        restored = SHELL.run(core, f"cstack --native --json --sysroot {tmp_path}")
        build_id = build_id_of(moved)
        library.write_bytes(moved.read_bytes().replace(bytes.fromhex(build_id), b"\x11" * 20))
        another_build = SHELL.run(core, "cstack --native --json")
    finally:
        shutil.move(moved, library)
    [report], [record] = without.records("crash"), without.records("thread")
    assert without.status == 3
    assert re.search("libwoven.so.* not on this machine.*--sysroot", record["error"])
    assert (report["frame"]["module"], report["frame"]["symbol"]) == ("libwoven.so", None)
    assert ours(record) == ["<SIGSEGV>", None, "...", *BENEATH[1:3], None, "...", *BENEATH[-2:]]
    assert ours(another_build.records("thread")[0]) == ours(record)
    assert f"(build id {'11' * 20}, where the target has {build_id})" in another_build.stderr
    assert ours(restored.ok().records("thread")[0]) == ["<SIGSEGV>", "write_nowhere", *BENEATH]


@pytest.mark.parametrize("vm", VMS[1:])
def test_a_crash_in_jni_code_on_other_jvms(vm):
    report, record = crash("segv", *vm)
    assert (report["signal"], report["frame"]["symbol"]) == ("SIGSEGV", "write_nowhere")
    assert report["thread"]["name"] == "segv"
    assert ours(record) == ["<SIGSEGV>", "write_nowhere", *BENEATH]


def test_a_call_to_a_null_pointer_names_its_caller():
    report, record = crash("null_call", "25")
    assert (report["address"], report["frame"]["symbol"]) == ("0x0", "call_nothing")
    assert ours(record) == ["<SIGSEGV>", "call_nothing", *BENEATH]
    assert frame_of(record, "call_nothing")["found"] == "return-address"


def test_an_abort_names_the_function_that_called_it():
    report, record = crash("abort", "21")
    assert (report["signal"], report["frame"]["symbol"]) == ("SIGABRT", "give_up")
    assert ours(record) == ["give_up", *BENEATH]


def test_a_native_stack_overflow_is_walked_to_the_bottom():
    report, record = crash("overflow", "21")
    assert (report["signal"], report["frame"]["symbol"]) == ("SIGSEGV", "overflow")
    assert ours(record).count("overflow") > 1000
    assert ours(record)[-len(BENEATH) :] == BENEATH


def fault(request, name, *flags):
    with Jvm(name, "Faults", *flags) as jvm:
        jvm.send(request)
        [report] = SHELL.run(jvm.await_core(), "cstack --json").ok().records("crash")
    assert report["thread"]["name"] == report["java_frame"]["method"] == request
    return report


def test_a_crash_in_compiled_java_code():
    report = fault("poke", "25", "-Xbatch")
    assert (report["address"], report["frame"]["module"]) == ("0x10", None)
    assert report["java_frame"]["kind"] == "compiled"


def test_an_abort_by_the_jvm_names_the_frame_beneath_its_error_reporter():
    report = fault("hoard", "21", "-XX:+CrashOnOutOfMemoryError")
    assert report["signal"] == "SIGABRT"
    assert report["frame"]["symbol"].startswith("report_java_out_of_memory(")


def test_a_crash_on_a_thread_that_the_jvm_does_not_know():
    report, record = crash("foreign", "21")
    assert (report["thread"], report["frame"]["symbol"]) == (None, "write_nowhere")
    assert ours(record) == ["<SIGSEGV>", "write_nowhere", "crashing_thread"]


@pytest.mark.parametrize("name", ["25", pytest.param("21", marks=full), "openj9"])
def test_a_foreign_function_call_an_upcall_and_a_crash_in_it(name):
    with start(name, program="Upcall") as jvm:
        truth = jvm.truth()
        record = stack_of(jvm, truth, "rest")
        assert ours(record) == ["rest", "inlined_helper", *UPCALLED]
        assert java_frames(record) == frames_of(named(truth, "rest"))
        jvm.send("segv")
        result = SHELL.run(jvm.await_core(), "cstack --native --json").ok()
    assert result.records("crash")[0]["thread"]["name"] == "segv"
    assert ours(result.records("thread")[0]) == ["<SIGSEGV>", "write_nowhere", *UPCALLED]


@pytest.mark.parametrize("number", [signal.SIGABRT, signal.SIGSEGV], ids=["ABRT", "SEGV"])
def test_a_core_that_somebody_asked_for_is_no_crash(number):
    with start("21") as jvm:
        jvm.process.send_signal(number)
        result = jweft("vthreads", "--json", "--core", jvm.await_core().path).ok()
    assert result.records("thread")
    assert not result.records("crash")
