"""`jcrash` says why a JVM crashed, and a debugger opens a crash's core with that."""

import re

import pytest

from checkout import SOURCES, locals_of, plain, start
from harness import DEBUGGERS, GDB, LLDB, NEWEST_GDB, NEWEST_LLDB, SHELL, Core, Jvm, jweft
from harness.terminal import Terminal
from harness.tools import PATIENCE
from native_code import woven_library
from test_openj9_crash import COMPILED, DUMPS, plant_illegal_instruction

full = pytest.mark.full


def crash(jvm, request):
    """The core, and the VM's own report."""
    jvm.send(request)
    if jvm.jdk.openj9:
        jvm.process.wait(PATIENCE)
        return Core(jvm.directory / "system.dmp", jvm.jdk, []), "".join(jvm.output)
    core = jvm.await_core()
    log = next(jvm.directory.glob("hs_err*.log"), None)
    return core, log.read_text(errors="replace") if log else ""


def flags_for(vm):
    return DUMPS if vm == "openj9" else ["-Xbatch"]


@pytest.fixture(scope="module", params=["25", "openj9"])
def wreck(request):
    with start(request.param, *flags_for(request.param)) as jvm:
        yield crash(jvm, "crash")


def test_the_registers_are_those_of_the_vms_report_with_what_each_points_to(wreck):
    core, report = wreck
    registers = SHELL.run(core, "jcrash --json").ok().records("register")
    theirs = {
        name.lower(): int(value, 16)
        for name, value in re.findall(r"\b(R(?:[A-D]X|[SD]I|[SBI]P|\d+)) ?=(?:0x)?(\w{16})", report)
    }
    assert {it["register"]: int(it["value"], 16) for it in registers} == theirs
    kinds = {it["register"]: (it["kind"], it["name"]) for it in registers}
    assert kinds["rip"] == ("library", "Java_Checkout_price")
    assert kinds["rsp"][0] == "stack" and "checkout-7" in kinds["rsp"][1]


@pytest.mark.parametrize("debugger", DEBUGGERS, ids=str)
def test_the_manuals_way_from_a_core_to_its_cause(wreck, debugger):
    summary, _, variables, item, source = debugger.session(
        wreck[0],
        [
            "jcrash",
            "jup",
            "jlocals --json",
            "jprint order.items[i].sku --json",
            f"jlist --source {SOURCES}",
        ],
    )
    assert re.match(
        r"The JVM crashed with SIGSEGV at address 0x8\n  in Java_Checkout_price .*\n"
        r"  under Checkout.price\(Native Method\)\n",
        summary.stdout,
    )
    assert "Checkout.total(" in summary.stdout and "JVM_handle" not in summary.stdout
    assert locals_of(variables)["i"] == 2 and plain(item.records()[0]) == "Tea"
    assert re.search(r"=> .*cents \+= price", source.stdout)


def test_in_the_shell_the_thread_that_crashed_is_the_default(wreck):
    assert SHELL.run(wreck[0], "jprint local0").ok().stdout.endswith('"Tea"\n')


@pytest.mark.parametrize("debugger", DEBUGGERS, ids=str)
def test_a_debugger_opens_with_the_summary_except_for_a_script(wreck, debugger):
    words, env = debugger.launch(wreck[0])
    with Terminal(
        *words, "-iex" if debugger in (GDB, NEWEST_GDB) else "-O", "help jup", env=env
    ) as terminal:
        while "--Type" in terminal.until("The JVM crashed with SIGSEGV|--Type <RET>"):
            terminal.type("c\n")
        terminal.until("rip .*Java_Checkout_price")
    assert "crashed" not in jweft(*words, "--batch", env=env).stdout


@pytest.mark.parametrize("debugger", [GDB, LLDB], ids=str)
def test_a_core_that_was_asked_for_has_no_crash(checkout, debugger):
    asked, quiet = debugger.session(checkout("21", "core"), ["jcrash", "jcrash --if-any"])
    assert "there is no crash" in asked.stderr and not quiet.stdout + quiet.stderr


@pytest.mark.parametrize("debugger", [GDB, NEWEST_LLDB], ids=str)
def test_a_live_jvm_that_stops_at_its_abort_has_the_summary_too(debugger):
    with start("25") as jvm:
        ask = debugger.python(f"open('/proc/{jvm.pid}/fd/0', 'w').write('crash\\n')")
        alive, _, _, summary = debugger.session(jvm, ["jcrash", ask, "continue", "jcrash"])
    assert "there is no crash" in alive.stderr
    assert "SIGSEGV at address 0x8\n  in Java_Checkout_price" in summary.stdout


HOTSPOT = ["21", "25", *(pytest.param(it, marks=full) for it in ("26", "27", "28"))]


@pytest.mark.parametrize("vm", HOTSPOT)
def test_compiled_code_is_named_with_its_tier(vm):
    with Jvm(vm, "Wrecks", "-Xbatch") as jvm:
        core, report = crash(jvm, "compiled")
        text = SHELL.run(core, "jcrash").ok().stdout
    compiler, method = re.search(r"# J \d+%? (c[12]) (Wrecks\.[\w$]+)\(", report).groups()
    assert re.search(
        rf"in the compiled code of {re.escape(method)}\(.* \({compiler.upper()}, tier", text
    )


@pytest.mark.parametrize("vm", HOTSPOT)
def test_a_stub_is_named_with_its_java_caller_and_the_file_behind_its_sigbus(vm):
    with Jvm(vm, "Wrecks", "-Xbatch") as jvm:
        core, report = crash(jvm, "stub")
        text, records = (it.ok() for it in SHELL.session(core, ["vthreads", "jcrash --json"]))
    stub = re.search(r"# v +~StubRoutines::(\w+)", report)[1]
    assert re.search(
        rf"SIGBUS .*\n  which is in the mapped file .*/ledger data.bin, at byte 8,192: "
        r".* cut short.*\n"
        rf"  in the stub {stub}\+0x\w+\n  under Wrecks\.sum\(",
        text.stdout,
    )
    assert stub in [it.get("symbol") for it in records.records("thread")[0]["frames"]]


@pytest.mark.parametrize("vm", ["25", "openj9"])
def test_a_sigbus_in_native_code_names_its_file(vm):
    with Jvm(vm, "Wrecks", *flags_for(vm)) as jvm:
        [record] = SHELL.run(crash(jvm, "file")[0], "jcrash --json").ok().records("crash")
    assert (record["signal"], record["stack_overflow"]) == ("SIGBUS", False)
    assert record["touched"]["name"].endswith("/ledger data.bin")


@pytest.mark.parametrize("vm", ["21", "openj9"])
def test_a_stack_overflow_is_said_in_words_and_its_frames_are_folded(vm):
    with Jvm(vm, "Woven", *flags_for(vm), args=[woven_library()]) as jvm:
        jvm.send("overflow")
        text = SHELL.run(jvm.await_core(), "jcrash").stdout
    assert "a stack overflow" in text and len(text.splitlines()) < 45
    assert re.search(r"and [\d,]{3,} more frames in the same place.*\n.*Java_Woven_inner", text)


def test_openj9s_compiled_code_is_named_with_its_level():
    with Jvm("openj9", "CompiledCrash", COMPILED, *DUMPS, args=["virtual"]) as jvm:
        jvm.truth()
        plant_illegal_instruction(jvm)
        text = SHELL.run(crash(jvm, "crash")[0], "jcrash").ok().stdout
    assert re.search(
        r"SIGILL.*\n(.*\n)?  in the compiled code of CompiledCrash\..* \(JIT level warm\)", text
    )
