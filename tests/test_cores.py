"""Cores as they reach people: from any writer, moved, compressed or cut short."""

import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from core_file import PROGRAM_HEADER, PT_LOAD, program_headers
from harness import (
    Core,
    Jvm,
    assert_matches_truth,
    compile_java,
    cores,
    jdk,
    jweft,
    mismatches,
    require,
)
from jdk_copies import copy_jdk
from native_code import woven_library

# The smallest JVM, since these tests copy and compress its core.
SMALL = ["-Xmx16m", "-XX:+UseSerialGC", "-Xint", "-Xss256k"]
PT_NOTE, PN_XNUM = 4, 0xFFFF


def start(name="21", flags=cores.WITHOUT_FILES):
    return Jvm(name, "Woven", *SMALL, *flags, args=[woven_library()])


def threads(path, *options, **more):
    words = ["vthreads", "--json", "--stacks", "--platform", "--terminated"]
    return jweft(*words, "--core", path, *options, **more)


def assert_whole(path, truth, *options):
    result = threads(path, *options).ok()
    assert_matches_truth(result.records("thread"), truth)
    return result


def assert_refused(result, pattern):
    assert (result.status, result.stdout) == (1, "")
    assert re.fullmatch(f"jweft: .*{pattern}.*\n", result.stderr), result.stderr


@pytest.fixture(scope="module")
def core():
    with start() as jvm:
        yield jvm.kernel_core()


@pytest.fixture
def copy(core, tmp_path):
    """A copy of the core that the test may change."""
    path = tmp_path / "core of the söld service"
    subprocess.run(["cp", "--sparse=always", core.path, path], check=True)
    yield path
    path.unlink()


def test_gcore_and_lldb_write_cores_that_tell_the_same():
    with start() as jvm:
        written = jvm.gcore()
        cores.minidump(jvm.pid, jvm.directory / "minidump")
        for path in (written.path, jvm.directory / "minidump"):
            records = assert_whole(path, written.truth()).records()
            assert "crash" not in [record["type"] for record in records]
            [rest] = [record for record in records if record.get("name") == "rest"]
            woven = jweft("cstack", "--native", rest["vthread"], "--core", path).ok()
            assert re.search(r"(?s)rest \(.*Woven.callback.*call_java \(", woven.stdout)


@pytest.mark.full
def test_a_minidump_of_stacks_alone_names_the_style_to_use():
    with start() as jvm:
        cores.minidump(jvm.pid, jvm.directory / "minidump", "stack")
        assert_refused(threads(jvm.directory / "minidump"), "--style full")


@pytest.mark.parametrize("tool", ["zstd", "lz4", "gzip"])
def test_a_compressed_core_at_a_path_with_spaces(core, tmp_path, tool):
    path = tmp_path / "core.java.0 (1)"
    # systemd-coredump compresses a stream, so the frame doesn't state its size.
    with core.path.open("rb") as plain, path.open("wb") as packed:
        subprocess.run([require(tool), "-1"], stdin=plain, stdout=packed, check=True)
    assert_whole(path, core.truth())
    assert_refused(threads(path, env={"TMPDIR": str(tmp_path / "absent")}), "Set TMPDIR")
    os.truncate(path, path.stat().st_size // 4)
    cut = threads(path)
    assert cut.status in (1, 3)
    assert "cut short" in cut.stderr


def test_a_core_that_is_cut_short_says_by_how_much_and_tells_nothing_false(core, copy):
    size = copy.stat().st_size
    ends = sorted({offset + length for _, _, offset, _, _, length, _, _ in program_headers(copy)})
    answers = set()
    for end in [*ends[-2:0:-4], ends[0] // 2, 200, 30]:
        os.truncate(copy, end)
        result = threads(copy)
        answers.add(result.status)
        assert "cut short" in result.stderr
        if end > ends[0]:
            assert f"{end} of {size} bytes" in result.stderr
        records = result.records("thread")
        if result.status == 0:
            assert_matches_truth(records, core.truth())
        whole = {record["id"] for record in records if not record["error"]}
        assert not mismatches(records, [it for it in core.truth() if it["id"] in whole])
    assert {0, 1} <= answers <= {0, 1, 3}


def test_a_real_core_with_70000_synthetic_segments_and_no_list_of_files(core, copy):
    """What the kernel writes for so many mappings: the count moves, and NT_FILE is left out."""
    headers = program_headers(copy)
    headers += [(PT_LOAD, 0, 0, (1 << 40) + 4096 * n, 0, 0, 4096, 4096) for n in range(70_000)]
    [(offset, length)] = [(it[2], it[5]) for it in headers if it[0] == PT_NOTE]
    with copy.open("r+b") as file:
        file.seek(offset + file.read(offset + length)[offset:].index(b"ELIFCORE"))
        file.write(b"NONE")
        table = file.seek(0, os.SEEK_END)
        file.writelines(PROGRAM_HEADER.pack(*header) for header in headers)
        section = file.tell()
        file.write(struct.pack("<32xQ4xI16x", 1, len(headers)))
        file.seek(32)
        file.write(struct.pack("<QQ4x6H", table, section, 64, 56, PN_XNUM, 64, 1, 0))
    assert f"({len(headers)})" in subprocess.check_output(["readelf", "-h", copy], text=True)
    result = assert_whole(copy, core.truth())
    assert "core_file_note_size_limit" in result.stderr
    [rest] = [record for record in result.records("thread") if record["name"] == "rest"]
    assert "call_java (" in jweft("cstack", "--native", rest["vthread"], "--core", copy).ok().stdout


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """The core of a JDK that has since moved, the JDK's old home, and a root that holds it."""
    folder = tmp_path_factory.mktemp("moved")
    home, root = folder / "a jdk", folder / "a root"
    with start(copy_jdk(jdk("21"), home)) as jvm:
        core = jvm.kernel_core()
        shutil.move(home, root / home.relative_to("/"))
        yield core, home, root
    shutil.rmtree(folder)


def test_a_core_from_another_host_asks_for_its_jdk(moved):
    assert_refused(threads(moved[0].path), "libjvm.so.*not on this machine. Pass --jdk")


def test_a_default_core_needs_no_jdk_and_says_what_that_costs(tmp_path):
    with start(copy_jdk(jdk("21"), tmp_path / "jdk"), flags=()) as jvm:
        core = jvm.kernel_core()
        shutil.rmtree(tmp_path / "jdk")
        assert_whole(core.path, core.truth())
        result = jweft("cstack", "--native", "--id", 1, "--core", core.path).ok()
    assert re.search("libjvm.so may lack names and lines: .*Pass --jdk", result.stderr)


def test_jdk_and_sysroot_each_find_the_files(moved, frontend):
    core, _, root = moved
    command = "vthreads --json --stacks --platform --terminated"
    for result in frontend.session(
        Core(core.path, jdk("21"), core.threads),
        [f"{command} --jdk '{jdk('21').home}/'", f"{command} --sysroot '{root}'"],
    ):
        assert_matches_truth(result.ok().records("thread"), core.truth())


def test_another_build_is_refused(moved):
    core, home, _ = moved
    assert_refused(threads(core.path, "--jdk", jdk("25").home), "is a different build")
    home.symlink_to(jdk("17").home)
    try:
        assert_refused(threads(core.path), "is a different build.*Pass --jdk")
    finally:
        home.unlink()


def test_folders_that_hold_no_jdk_are_named(core, tmp_path):
    assert_refused(threads(core.path, "--jdk", tmp_path), "has no lib/server/libjvm.so")
    assert_refused(threads(core.path, "--sysroot", tmp_path / "absent"), "no such directory")


def test_files_that_are_no_core_are_named_for_what_they_are(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "heap").write_bytes(b"JAVA PROFILE 1.0.2\0")
    for path, cause in {
        tmp_path / "absent": "No such file",
        tmp_path: "not a regular file",
        Path("/dev/zero"): "starts with zeros",
        tmp_path / "empty": "is empty",
        tmp_path / "heap": "is a heap dump",
        Path(jdk("21").tool("java")): "is a program or a library",
        compile_java("Woven", jdk("21")) / "Woven.class": "is not a core file",
    }.items():
        assert_refused(threads(path), f"cannot open the core .*{cause}")


def test_the_core_of_a_process_without_a_jvm(tmp_path):
    cores.require_kernel_cores()
    subprocess.run(["sh", "-c", "ulimit -c unlimited; kill -ABRT $$"], cwd=tmp_path)
    assert_refused(threads(next(tmp_path.glob("core*"))), "no HotSpot or OpenJ9 JVM")
