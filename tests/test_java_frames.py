"""Selecting Java threads and frames in a debugger, and seeing their variables and source."""

import re
import subprocess
import zipfile

import pytest

import jdwp
from checkout import CLERK, SERVE, SOURCES, locals_of, place, plain, start
from harness import (
    DEBUGGERS,
    GDB,
    LLDB,
    NEWEST_GDB,
    NEWEST_LLDB,
    SHELL,
    compile_java,
    jdk,
    jweft,
    named,
    wait_until,
)
from harness.terminal import Terminal

full = pytest.mark.full
GDBS = [GDB, NEWEST_GDB]
QUICK = [
    ("25", "core", GDB),
    ("21", "live", NEWEST_GDB),
    ("21", "core", LLDB),
    ("25", "live", NEWEST_LLDB),
]
EVERYWHERE = [
    pytest.param(
        *case,
        id="-".join(map(str, case)),
        marks=[] if case in QUICK or case[0] == "openj9" else [full],
    )
    for case in (
        (vm, kind, debugger)
        for vm in ("21", "25", "27", "openj9")
        for kind in ("live", "core")
        for debugger in DEBUGGERS
    )
]
WAITS_HERE = "Fixture.parkForever(); // The desk waits here."


def selected(result):
    [record] = result.ok().records()
    return record["name"], record["frame"]["method"]


@pytest.mark.parametrize(("vm", "kind", "debugger"), EVERYWHERE)
def test_each_command_works_on_mounted_and_unmounted_threads(checkout, vm, kind, debugger):
    target = checkout(vm, kind)
    (waiter, serve), (clerk, in_clerk) = (
        place(target, "waiter", "serve"),
        place(target, CLERK, "serve"),
    )
    holder, _ = place(target, "holder", "keep")
    script = {
        "thread": f"jthread #{waiter} --json",
        "up": f"jup {serve} --json",
        "locals": "jlocals --json",
        "text": "jlocals",
        "field": "jprint label --json",
        "element": "jprint --json order.items[1].sku",
        "entry": r'jprint order.tags["a\"]b"].value --json',
        "spaced": 'jprint order.tags["gift wrap"]',
        "static": "jprint opened",
        "unknown": "jprint ordr",
        "source": f"jlist --source {SOURCES} --lines 1",
        "stack": "cstack --json",
        "down": "jdown --json",
        "beyond": "jframe 99",
        "kept": "jframe --json",
        "top": "jup 99 --json",
        "above": "jup",
        "other": f"jlocals --id {clerk} --frame {in_clerk} --json",
        "mounted": f"jthread {holder} --json",
        "below": "jdown",
        "frame": "jframe 1 --json",
        "reason": "jprint reason --json",
        "nobody": "jthread 999999",
    }
    said = dict(zip(script, debugger.session(target, list(script.values())), strict=True))
    truth = [it["method"] for it in named(target.truth(), "waiter")["frames"]]
    assert selected(said["thread"]) == ("waiter", truth[0])
    assert selected(said["up"]) == ("waiter", "serve")
    assert locals_of(said["locals"]) == locals_of(said["other"]) == SERVE
    assert 'items=[Item[sku="tea", quantity=2], ' in said["text"].stdout
    assert re.search(r"char grade = 'B'\n(.*\n)*.*int\[3\] \[3, 5, 8\]", said["text"].stdout)
    values = [plain(said[it].records()[0]) for it in ("field", "element", "entry", "reason")]
    assert values == ["front", "cup", 2, "audit"]
    assert said["spaced"].stdout.endswith(" java.lang.Integer 1\n")
    assert said["static"].stdout == "opened = 7\n"
    assert re.search(r"has this, order, ticket.*\n  ordr\n  \^{4}\n", said["unknown"].stderr)
    assert re.search(rf"=> +\d+ +{re.escape(WAITS_HERE)}\n$", said["source"].stdout)
    assert said["stack"].records()[0]["name"] == "waiter"
    assert selected(said["down"]) == selected(said["kept"]) == ("waiter", "parkForever")
    assert f"there is no frame 99: thread #{waiter} " in said["beyond"].stderr
    assert selected(said["top"]) == ("waiter", truth[-1])
    assert "outermost" in said["above"].stderr and "innermost" in said["below"].stderr
    assert selected(said["mounted"]) == ("holder", "hold")
    assert selected(said["frame"]) == ("holder", "keep")
    assert "no thread has the Java id 999999" in said["nobody"].stderr


@pytest.mark.parametrize("vm", ["25", "openj9"])
def test_the_variables_are_those_that_jdi_sees(vm):
    with start(vm, jdwp.agent()) as jvm:
        listening = lambda: re.search(r"at address: (\d+)", "".join(jvm.output))  # noqa: E731
        port, java = wait_until(listening, "the agent listens")[1], jdk("21")
        frame = "--id {} --frame {}".format(*place(jvm, CLERK, "serve"))
        ours = locals_of(SHELL.run(jvm, f"jlocals {frame} --json"))
        client = [java.tool("java"), "-cp", compile_java("JdiLocals", java), "JdiLocals"]
        lines = subprocess.check_output([*client, port, CLERK], text=True).splitlines()
    theirs = {
        name: it for method, name, it in (it.split("\t") for it in lines) if method == "serve"
    }
    spelt = {**ours, "grade": chr(ours["grade"]), "urgent": "true", "counts": "int[]"}
    assert ours["urgent"] is True and ours["counts"] == "[I"
    assert theirs == {name: str(it) for name, it in spelt.items() if name != "this"}


@pytest.mark.parametrize("debugger", DEBUGGERS, ids=str)
@pytest.mark.parametrize("vm", ["25", "openj9"])
def test_the_java_frame_follows_the_debuggers_own_selection(checkout, vm, debugger):
    core = checkout(vm, "core")
    records = SHELL.run(core, "vthreads --platform --json").records("thread")
    holder, clerk = (named(records, it)["os_tid"] for it in ("holder", CLERK))
    function = "frame function {}" if debugger in GDBS else "frame select 1"
    _, top, _, _, dropped, _, moved, _, other = debugger.session(
        core,
        [
            debugger.select(holder),
            "jframe --json",
            f"jthread {named(records, 'waiter')['id']}",
            function.format("Java_Checkout_hold"),
            "jframe --json",
            function.format("Java_Checkout_through"),
            "jframe --json",
            debugger.select(clerk),
            "jframe --json",
        ],
    )
    assert selected(top) == selected(dropped) == ("holder", "hold")
    assert selected(moved) == ("holder", "through" if debugger in GDBS else "hold")
    assert selected(other)[0] == CLERK


@pytest.mark.parametrize("debugger", DEBUGGERS, ids=str)
def test_a_thread_is_kept_by_its_id_when_it_moves_and_its_frame_is_not(debugger):
    """Each round of the stepper collects garbage, and a full collection under Serial compacts."""
    with start("25", "-XX:+UseSerialGC", "-XX:MarkSweepAlwaysCompactCount=1") as jvm:
        waiter, serve = place(jvm, "waiter", "serve")
        jvm.ask("step")
        *_, before, _, after, _, _, ahead, _, implicit = debugger.session(
            jvm,
            [
                "b Java_Checkout_count",
                "continue",
                f"jthread {waiter}",
                f"jframe {serve} --json",
                "continue",
                "jframe --json",
                "up",
                "jframe",
                "jup --json",
                "continue",
                "jframe --json",
            ],
        )
    assert selected(before) == ("waiter", "serve")
    assert (selected(after)[0], after.records()[0]["depth"]) == ("waiter", 0)
    assert selected(implicit) == ("stepper", "count") != selected(ahead)


@pytest.mark.parametrize("gdb", GDBS, ids=str)
@pytest.mark.parametrize("vm", ["25", "openj9"])
def test_gdbs_own_commands_show_java_variables_and_names(checkout, vm, gdb):
    core = checkout(vm, "core")
    holder, outer = place(core, "holder", "outer")
    _, whole, _, frame, shown, threads, _, _, renamed, _, source = gdb.session(
        core,
        [
            f"jthread {holder}",
            "bt full",
            f"jframe {outer}",
            "frame",
            "info locals",
            "info threads",
            "thread name mine",
            "echo",
            "info threads",
            f"directory {SOURCES}",
            "jlist",
        ],
    )
    keep = (
        r"Checkout\.keep .*\n +order = 0x\w+ Checkout\$Order \{serial.*\n"
        r' +reason = 0x\w+ java.lang.String "audit"\n'
    )
    assert re.search(keep, whole.stdout) and "Python" not in whole.stderr
    assert "Checkout.outer [interpreted] at Checkout.java:" in frame.stdout
    assert "int depth = 12" in shown.stdout
    assert f'"{CLERK}"' in threads.stdout and f'carries #{holder} "holder"' in threads.stdout
    assert '"mine"' in renamed.stdout and "holder" not in renamed.stdout
    assert re.search(r"=> .*through\(\(\) -> keep", source.stdout)


@pytest.mark.parametrize("gdb", GDBS, ids=str)
def test_gdb_completes_variables_fields_classes_and_threads(checkout, gdb):
    core = checkout("25", "core")
    (waiter, serve), (holder, _) = place(core, "waiter", "serve"), place(core, "holder", "keep")
    starts = ["gr", "order.items[0].q", "counts[tic", "--depth 2 Checkout.op", "java.util.Arrayl"]
    starts = [*(f"jprint {it}" for it in starts), "jprint java.util.LinkedHashM", "jthread "]
    _, _, *found = gdb.session(
        core, [f"jthread {waiter}", f"jframe {serve}", *(f"complete {it}" for it in starts)]
    )
    *paths, ids = ([line.split()[-1] for line in it.stdout.splitlines()] for it in found)
    assert paths == [
        ["grade", "greeting"],
        ["order.items[0].quantity"],
        ["counts[ticket"],
        ["Checkout.opened"],
        [],
        ["java.util.LinkedHashMap"],
    ]
    assert str(holder) in ids


def test_lldb_22_completes_a_path_and_still_takes_it_as_typed(checkout):
    core = checkout("25", "core")
    waiter, serve = place(core, "waiter", "serve")
    words, env = NEWEST_LLDB.launch(core)
    with Terminal(*words, "-o", f"jthread {waiter}", "-o", f"jframe {serve}", env=env) as terminal:
        terminal.until(r"Desk\.serve")
        terminal.until(r"\(lldb\) ")
        terminal.type("jprint order.cust\t")
        terminal.until("omer")
        terminal.type("\n")
        terminal.until('"Ada"')
        terminal.type('jprint order.tags["gift wrap"]\n')
        terminal.until("Integer 1")


def test_lldb_finds_source_through_its_source_map(checkout):
    core = checkout("21", "core")
    frame = "--id {} --frame {}".format(*place(core, "waiter", "serve"))
    setting = f"settings set target.source-map /build {SOURCES}"
    assert WAITS_HERE in LLDB.session(core, [setting, f"jlist {frame}"])[1].stdout


def test_source_comes_from_the_jdks_archive_and_from_the_jar_beside_a_classs_own(
    checkout, tmp_path
):
    core = checkout("25", "core")
    frame = "--id {} --frame {}".format(*place(core, "waiter", "parkVirtualThread"))
    [source] = SHELL.run(core, f"jlist {frame} --lines 1 --json").ok().records()
    assert source["path"].endswith("src.zip!/java.base/java/lang/System.java")
    assert "park()" in source["lines"][0] and source["first_line"] == source["frame"]["line"]

    (folder := tmp_path / "my lib/1.0").mkdir(parents=True)
    with zipfile.ZipFile(folder / "shop.jar", "w") as jar:
        for path in compile_java("Checkout", jdk("25")).iterdir():
            jar.write(path, path.name)
    text = (SOURCES / "Checkout.java").read_text()
    with start("25", "-cp", folder / "shop.jar") as jvm:
        jlist = "jlist --id {} --frame {}".format(*place(jvm, "waiter", "serve"))
        absent = SHELL.run(jvm, jlist)
        assert absent.status == 1 and "Checkout.java is not in the source path" in absent.stderr
        for saved, expected in [
            ("\ufeff" + text.replace("\n", "\r\n"), f"{WAITS_HERE}\n"),
            ("class Checkout {}\n", "has only 1 line, so it is not the source of this class"),
        ]:
            with zipfile.ZipFile(folder / "shop-sources.jar", "w", zipfile.ZIP_DEFLATED) as jar:
                jar.writestr("Checkout.java", saved)
            result = SHELL.run(jvm, jlist)
            assert expected in result.stdout + result.stderr
        (folder / "shop-sources.jar").write_text("no archive")
        assert "shop-sources.jar can't be read" in SHELL.run(jvm, jlist).stderr


def test_the_shell_has_no_selection_and_says_what_to_use(checkout):
    core = checkout("25", "core")
    selecting, unnamed = SHELL.session(core, ["jthread 1", "jlocals"])
    assert selecting.status == 2 and "--id and --frame" in selecting.stderr
    assert unnamed.status == 1 and "--id N" in unnamed.stderr
    listing = jweft("--help").stdout
    assert "jlocals" in listing and "jframe" not in listing


@pytest.mark.parametrize("gdb", GDBS, ids=str)
def test_gdbs_own_selection_ends_that_of_an_unmounted_thread_though_it_moves_nothing(checkout, gdb):
    target = checkout("25", "core")
    waiter, _ = place(target, "waiter", "serve")
    own = [f"jthread {place(target, CLERK, 'serve')[0]}", "frame 0"]
    for leave in "frame 0", "thread":
        commands = [*own, f"jthread {waiter} --json", leave, "jframe --json"]
        *_, chosen, _, after = gdb.session(target, commands)
        assert (selected(chosen)[0], selected(after)[0]) == ("waiter", CLERK)
