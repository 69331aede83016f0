"""Where answers go: `--output` harms no input, holds no JVM, and treats files as Unix tools do."""

import contextlib
import gzip
import json
import os
import select
import shutil
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest

from exhibits import assert_refused
from harness import GDB, LLDB, SHELL, Core, Jvm, jweft, jweft_command, missing, named, wait_until
from harness.tools import PATIENCE
from page_data import all_data

NOBODY = 65534
HPROF = ["vthreads", "export", "--format", "hprof"]
HPROF_START, HPROF_END = b"JAVA PROFILE 1.0.2\0", b"\x2c" + bytes(8)
in_debuggers = pytest.mark.parametrize("debugger", [GDB, LLDB], ids=str)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def require_root():
    if os.geteuid() != 0:
        missing("the right to give files away", "run the tests as root")


@pytest.fixture
def core(exhibits):
    return exhibits("21").core


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@in_debuggers
def test_a_debuggers_core_is_not_overwritten_and_gives_exports_its_time(
    debugger, exhibits, tmp_path
):
    exhibit = exhibits("21")
    with Core(tmp_path / "core", exhibit.core.jdk, []) as copy:
        subprocess.run(["cp", "--sparse=always", exhibit.core.path, copy.path], check=True)
        os.utime(copy.path, (1_000_000_000, 1_000_000_000))
        (tmp_path / "soft").symlink_to("core")
        before = copy.path.stat()
        dump, heap, *refused = debugger.session(
            copy,
            [
                "vthreads export --format json",
                f"vthreads export --format hprof -o {tmp_path}/heap",
                f"vthreads export --format folded -o {tmp_path}/soft",
                f"vthreads --dump {exhibit.json_dump} -o {copy.path}",
                f"vthreads -o {copy.path}",
            ],
        )
        assert [it for it in refused if "being read" not in it.stderr] == []
        after = copy.path.stat()
        assert (after.st_ino, after.st_mtime) == (before.st_ino, before.st_mtime)
    assert json.loads(dump.stdout)["threadDump"]["time"].startswith("2001-09-09T01:46:40")
    assert "Wrote" in heap.stderr
    assert int.from_bytes((tmp_path / "heap").read_bytes()[23:31], "big") == 1_000_000_000_000


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("option", ["--core", "--dump"])
def test_a_named_input_is_not_overwritten_through_a_link(option, link, tmp_path):
    contents = gzip.compress(b"refused before it is opened")
    (tmp_path / "input.gz").write_bytes(contents)
    link(tmp_path / "input.gz", tmp_path / "link")
    result = jweft("vthreads", option, "input.gz", "-o", "link", cwd=tmp_path)
    assert_refused(result, 2, "being read")
    assert (tmp_path / "link").read_bytes() == contents


def test_a_file_that_the_target_has_mapped_is_not_overwritten(core, tmp_path):
    library = tmp_path / "libjava-copy.so"
    shutil.copy(Path(core.jdk.tool("java")).parents[1] / "lib/libjsig.so", library)
    contents = library.read_bytes()
    (tmp_path / "link").symlink_to(library)
    with Jvm.shapes("21", env={"LD_PRELOAD": str(library)}) as jvm:
        assert_refused(SHELL.run(jvm, f"nmt-stacks -o {tmp_path}/link"), 2, "being read")
        result = SHELL.run(jvm.kernel_core(), f"vthreads export --format text -o {library}")
        assert_refused(result, 2, "being read", library.name)
    assert library.read_bytes() == contents


@pytest.mark.parametrize("reader", ["pipe", "fifo", "terminal"])
def test_a_reader_that_takes_nothing_does_not_hold_the_jvm(reader, shapes, tmp_path):
    jvm, output, stdout = shapes("21", "live"), "/dev/stdout", None
    if reader == "fifo":
        os.mkfifo(output := tmp_path / "fifo")
        source = os.open(output, os.O_RDONLY | os.O_NONBLOCK)
    else:
        source, stdout = os.pipe() if reader == "pipe" else os.openpty()
    command = [jweft_command(), *HPROF, "-o", output, "--pid", str(jvm.pid)]
    with subprocess.Popen(command, stdout=stdout) as process, open(source, "rb") as stream:
        try:
            assert select.select([source], [], [], PATIENCE)[0]
            assert "TracerPid:\t0\n" in Path(f"/proc/{jvm.pid}/status").read_text()
            assert jvm.ask("truth") and process.poll() is None
            if reader != "terminal":
                if stdout:
                    os.close(stdout)
                os.set_blocking(source, True)
                heap = stream.read()
                assert heap.startswith(HPROF_START) and heap.endswith(HPROF_END)
                assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
    if reader == "terminal":
        os.close(stdout)


def test_files_with_the_targets_values_are_private_whether_new_or_replaced(exhibits, tmp_path):
    exhibit, path = exhibits("21"), tmp_path / "answer"
    order = exhibit.local("holder", "order")["value"]["address"]
    for command in [
        " ".join(HPROF),
        f"cstack --id {exhibit.id('holder')} --slots",
        f"jobject {order}",
        f"vthreads search {order}",
    ]:
        path.unlink(missing_ok=True)
        for _ in ("new", "replaced"):
            exhibit.run(f"{command} -o {path}").ok()
            assert mode(path) == 0o600, command
            path.chmod(0o644)


def test_a_replaced_file_keeps_its_owner_and_mode(core, tmp_path):
    require_root()
    path = tmp_path / "answer"
    SHELL.run(core, f"vthreads -o {path}").ok()
    assert mode(path) == 0o644
    for command, kept in [("vthreads", 0o664), (" ".join(HPROF), 0o600)]:
        os.chown(path, NOBODY, NOBODY)
        path.chmod(0o664)
        SHELL.run(core, f"{command} -o {path}").ok()
        assert (path.stat().st_uid, path.stat().st_gid, mode(path)) == (NOBODY, NOBODY, kept)


def test_values_do_not_go_to_another_users_file_in_a_shared_folder(core, tmp_path):
    require_root()
    path = tmp_path / "heap"
    tmp_path.chmod(0o1777)
    path.touch()
    os.chown(path, NOBODY, NOBODY)
    assert_refused(jweft(*HPROF, "--core", core.path, "-o", path), 1, "another user's file")
    assert path.read_bytes() == b""


def test_a_link_is_written_through_even_if_its_file_is_yet_to_be(core, tmp_path):
    (tmp_path / "link").symlink_to("answer")
    for _ in ("new", "replaced"):
        SHELL.run(core, f"vthreads -o {tmp_path}/link").ok()
        assert (tmp_path / "link").is_symlink()
        assert "virtual threads" in (tmp_path / "answer").read_text()


def test_a_new_file_can_be_made_in_a_processs_own_root(core, tmp_path):
    SHELL.run(core, f"vthreads -o /proc/{os.getpid()}/root{tmp_path}/answer").ok()
    assert "virtual threads" in (tmp_path / "answer").read_text()


@pytest.mark.parametrize(
    ("stream", "redirection"), [("/dev/stdout", ">>"), ("/dev/stdout", ">"), ("/dev/fd/5", "5>>")]
)
def test_a_link_to_an_open_log_adds_to_it(stream, redirection, core, tmp_path):
    (tmp_path / "link").symlink_to(stream)
    to_log = ">&5" if "5" in stream else ""
    script = f'{{ echo before {to_log}; "$@"; echo after {to_log}; }} {redirection}log'
    command = [jweft_command(), "vthreads", "--core", core.path, "-o", "link"]
    subprocess.run(["sh", "-c", script, "sh", *command], cwd=tmp_path, check=True)
    answer = SHELL.run(core, "vthreads").stdout
    assert (tmp_path / "log").read_text() == f"before\n{answer}after\n"


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL], ids=lambda it: it.name)
def test_a_signal_in_the_middle_of_a_file_leaves_only_the_old_one(number, core, tmp_path):
    def stop_half_way(process):
        """Lets the export run in short turns. False if it got to the end within one."""
        while process.poll() is None:
            os.kill(process.pid, signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            with contextlib.suppress(OSError):
                for file in Path(f"/proc/{process.pid}/fd").iterdir():
                    if file.readlink().parent == tmp_path and 0 < file.stat().st_size < whole / 2:
                        return True
            os.kill(process.pid, signal.SIGCONT)
            time.sleep(0.002)
        return False

    def signal_half_way():
        path.write_text("the last export")
        with subprocess.Popen([jweft_command(), *words]) as process:
            if stop_half_way(process):
                process.send_signal(number)
                process.send_signal(signal.SIGCONT)
        return process.returncode

    path = tmp_path / "heap"
    words = [*HPROF, "--core", core.path, "-o", path]
    jweft(*words).ok()
    whole = path.stat().st_size
    assert wait_until(signal_half_way, "an export is caught half way") == -number
    assert [(it, it.read_text()) for it in tmp_path.iterdir()] == [(path, "the last export")]


def test_under_nohup_a_hangup_does_not_end_the_answer(core):
    command = ["nohup", jweft_command(), *HPROF, "--core", core.path, "-o", "/dev/stdout"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert process.stdout.read(len(HPROF_START)) == HPROF_START
        process.send_signal(signal.SIGHUP)
        assert process.stdout.read().endswith(HPROF_END)
    assert process.returncode == 0


@pytest.fixture(scope="module")
def spinning():
    with Jvm("21", "Spinning", "-Xint") as jvm:
        yield jvm.kernel_core(at_rest=False)


def test_a_json_export_keeps_the_approximate_mark_and_gives_it_back(spinning, tmp_path):
    def marks(result):
        frames = named(result.ok().records("thread"), "spinner")["frames"]
        return [(frame["method"], frame.get("approximate", False)) for frame in frames]

    SHELL.run(spinning, f"vthreads export --format json -o {tmp_path}/dump").ok()
    direct = marks(SHELL.run(spinning, "vthreads --json"))
    assert direct[0] == ("spin", True) and not direct[-1][1]
    assert marks(jweft("vthreads", "--json", "--dump", tmp_path / "dump")) == direct


@pytest.mark.parametrize(
    ("form", "mark"),
    [
        ("text", b"Spinning.spin(Spinning.java:6)\n    - [approximate]\n"),
        ("folded", b";Spinning.spin;[approximate] 1\n"),
        ("pprof", b"\x0bapproximate"),
        ("hprof", b"Spinning.java [approximate]"),
        ("html", b"Spinning.spin(Spinning.java:6) [approximate]"),
    ],
)
def test_every_other_export_keeps_the_approximate_mark(form, mark, spinning, tmp_path):
    SHELL.run(spinning, f"vthreads export --format {form} -o {tmp_path}/export").ok()
    path = tmp_path / "export"
    written = all_data(path).encode() if form == "html" else path.read_bytes()
    assert mark in (gzip.decompress(written) if form == "pprof" else written)


def test_a_jvm_with_platform_threads_alone_points_to_them():
    with Jvm("21", "PlatformShapes") as jvm:
        for command in ["vthreads --json", "vthreads --group --json", "vthreads tree --json"]:
            [note] = SHELL.run(jvm, command).ok().records("warning")
            assert "--platform" in note["message"] and not note["partial"]
            assert not SHELL.run(jvm, f"{command} --platform").ok().records("warning")
        assert "--platform" in SHELL.run(jvm, "vthreads tree").ok().stderr
