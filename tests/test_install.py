"""What sets jweft up: install, uninstall, doctor, completions, the single binary and the demo."""

import os
import re
import subprocess
import sys

import pytest

from harness import ROOT, TOOLS, jdk, jweft, jweft_command, missing, require
from harness.tools import PATIENCE


@pytest.fixture
def home(tmp_path):
    """The environment of a user whose home is `tmp_path`."""
    return {"HOME": str(tmp_path), "XDG_CONFIG_HOME": "", "JWEFT_LLDB": require("lldb-19", "lldb")}


def run(*command, env=None):
    done = subprocess.run(
        command,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    return done.stdout + done.stderr


def test_install_makes_the_plain_debuggers_load_jweft_and_uninstall_undoes_it(home, tmp_path):
    own = b"# caf\xe9\r\nset confirm off\n"
    (tmp_path / "dotfile").write_bytes(own)
    (tmp_path / ".gdbinit").symlink_to("dotfile")
    assert jweft("install", env=home).ok().stdout.count("now loads jweft") == 2
    assert jweft("install", env=home).ok().stdout.count("already loads jweft") == 2

    assert "--slots" in run(require("gdb"), "-batch", "-ex", "cstack --help", env=home)
    assert "--slots" in run(home["JWEFT_LLDB"], "-b", "-o", "cstack --help", env=home)
    for words in (["gdb", "-batch", "-ex"], ["lldb", "-b", "-o"]):
        loaded_twice = jweft(*words, "cstack --help", env=home).ok()
        assert "--slots" in loaded_twice.stdout and not loaded_twice.stderr

    assert jweft("uninstall", env=home).ok().stdout.count("no longer loads jweft") == 2
    assert jweft("uninstall", env=home).ok().stdout.count("was not set to load jweft") == 2
    assert (tmp_path / ".gdbinit").is_symlink() and (tmp_path / "dotfile").read_bytes() == own
    assert not (tmp_path / ".lldbinit").exists()


def test_install_loads_whatever_the_init_files_hold_and_uninstall_restores_them(home, tmp_path):
    before = {".gdbinit": "python\nprint('my own', 6 * 7)", ".lldbinit-lldb": "", ".lldbinit": ""}
    for name, text in before.items():
        (tmp_path / name).write_text(text)
    jweft("install", env=home).ok()
    in_gdb = run(require("gdb"), "-batch", "-ex", "cstack --help", env=home)
    assert "--slots" in in_gdb and "my own 42" in in_gdb
    assert "--slots" in run(home["JWEFT_LLDB"], "-b", "-o", "cstack --help", env=home)
    jweft("uninstall", env=home).ok()
    assert {path.name: path.read_text() for path in tmp_path.glob(".*init*")} == before


def test_install_refuses_a_debugger_that_cannot_load_the_plugin(home, tmp_path):
    result = jweft("install", "gdb", env={**home, "JWEFT_GDB": require("false")})
    assert result.status == 1 and "cannot load the plugin" in result.stderr
    assert not (tmp_path / ".gdbinit").exists()


def test_no_python_file_of_the_current_directory_is_run(home, tmp_path, monkeypatch):
    (folder := tmp_path / "work").mkdir()
    for module in [*sys.stdlib_module_names, "org", "jweft", "sitecustomize", "usercustomize"]:
        (folder / f"{module}.py").write_text(f"open('{tmp_path}/ran', 'a').write('{module} ')")
    (folder / "mine.py").write_text("print('my own', 6 * 7)")
    monkeypatch.chdir(folder)
    in_gdb = ["-batch", "-ex", "cstack --help", "-ex", "python import jweft; jweft.current"]
    in_lldb = ["-b", "-o", "cstack --help", "-o", "script import jweft; jweft.current"]

    assert jweft("doctor", env=home).stdout.count("loads the plugin") == 2
    assert "--slots" in jweft("gdb", *in_gdb, env=home).ok().stdout
    printed = jweft("lldb", *in_lldb, "-o", "script import mine", env=home).ok().stdout
    assert "--slots" in printed and "my own 42" in printed
    jweft("install", env=home).ok()
    assert "--slots" in jweft("lldb", *in_lldb, env=home).ok().stdout
    assert "--slots" in run(require("gdb"), *in_gdb, env=home)
    # Up to 3.11, a plain lldb's Python looks for this one as it starts, before it runs any script.
    (folder / "org.py").unlink()
    assert "--slots" in run(home["JWEFT_LLDB"], *in_lldb, env=home)
    assert not (tmp_path / "ran").exists(), (tmp_path / "ran").read_text()


@pytest.mark.parametrize("own", [None, "/one:/two"])
def test_a_program_that_lldb_starts_gets_the_users_pythonpath(home, monkeypatch, own):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    env = {**home, "PYTHONPATH": own} if own else home
    printed = jweft("lldb", "-b", "-o", "run", require("env"), env=env).ok().stdout
    assert f"HOME={home['HOME']}" in printed
    assert re.findall(r"PYTHONPATH=(\S*)", printed) == ([own] if own else [])


def test_doctor_tries_each_debugger_and_names_each_cure(home):
    require("gdb")
    healthy = jweft("doctor", env=home).stdout
    for debugger in ("gdb", "lldb"):
        assert re.search(rf"(?m)^ok +{debugger} .* loads the plugin, with Python 3", healthy)

    broken = {**home, "JWEFT_GDB": require("false"), "JWEFT_LLDB": "/no/such/lldb"}
    report = run("bash", "-c", 'ulimit -Sc 0; "$0" doctor; echo $?', jweft_command(), env=broken)
    assert re.search("problem +gdb .*cannot load the plugin.*Install gdb", report)
    assert re.search("note +lldb .*not installed.*JWEFT_LLDB", report)
    assert re.search("note +core size .*ulimit -c unlimited", report)
    assert report.endswith("\n1\n")


def test_a_missing_debugger_is_named():
    result = jweft("gdb", env={"JWEFT_GDB": "/no/such/gdb"})
    assert result.status == 1 and re.fullmatch("jweft: cannot run .*JWEFT_GDB.*\n", result.stderr)


def test_bash_completes_flags():
    script = jweft("completions", "bash").ok().stdout
    press_tab = "COMP_WORDS=(jweft vthreads --gr) COMP_CWORD=2; _jweft jweft --gr vthreads"
    assert run("bash", "-c", f'{script}\n{press_tab}; echo "${{COMPREPLY[*]}}"') == "--group\n"


def test_the_single_binary_needs_no_python(shapes):
    binary = ROOT / "target/debug/jweft"
    if not binary.exists():
        missing("single binary", "run cargo build")
    assert "python" not in run(require("ldd"), binary)
    listing = run(binary, "vthreads", "--core", shapes("21", "kernel").path, env={"PATH": ""})
    assert re.match(r"\d+ virtual threads", listing)
    assert "no debugger plugin" in run(binary, "gdb")


def test_the_demo_ends_with_the_deadlock_and_the_pool():
    require("gdb")
    jdk("25")
    shown = run(ROOT / "scripts/demo", jweft_command(), env={"JWEFT_TOOLS": str(TOOLS)})
    assert "pinned: class initializer" in shown and "RESERVED" in shown, shown
    assert re.search("Deadlock.*alice-pays-bob", shown.rpartition("(gdb) vthreads why")[2])
    assert re.search("Held up: 60 threads wait for executor .* input from 127.0.0.1:", shown)
    assert not os.path.exists(f"/proc/{re.search(r'in process ([0-9]+)', shown)[1]}/maps")
