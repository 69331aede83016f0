"""Cores that are cut short give what their bytes allow, and the same as the whole core does."""

import os
import shutil
import subprocess

import pytest

from core_file import load_segments, program_headers
from harness import assert_matches_truth, cores, jdk, jweft
from test_cores import PT_NOTE, assert_refused, start, threads


@pytest.fixture(scope="module")
def written():
    """One JVM's core from each writer, and the address of libjvm.so's first page."""
    with start() as jvm:
        with open(f"/proc/{jvm.pid}/maps") as maps:
            libjvm = int(next(line for line in maps if "libjvm.so" in line).split("-")[0], 16)
        cores.minidump(jvm.pid, jvm.directory / "minidump")
        gcore = jvm.gcore()
        gcore.path = gcore.path.rename(jvm.directory / "from gdb")
        yield jvm.kernel_core(), gcore, jvm.directory / "minidump", libjvm


@pytest.fixture
def cut(tmp_path):
    def cut(path, size):
        subprocess.run(["cp", "--sparse=always", path, tmp_path / "cut"], check=True)
        os.truncate(tmp_path / "cut", size)
        return tmp_path / "cut"

    yield cut
    shutil.rmtree(tmp_path)


def offset_of(path, address):
    return next(offset for start, offset, _ in load_segments(path) if start >= address)


def native_stacks(path):
    result = jweft("cstack", "--native", "--json", "--core", path)
    assert result.status == 3, result.stderr
    assert "cut short before the JVM's own data" in result.stderr
    return {it["os_tid"]: it for it in result.records("thread")}


def native_top(record):
    """The frames above the first Java frame."""
    frames = []
    for frame in record["frames"]:
        if not frame.get("module"):
            break
        frames.append((frame["pc"], frame["module"], frame["symbol"]))
    return frames


def whole_stack(path, name):
    [thread] = [it for it in threads(path).records("thread") if it["name"] == name]
    words = ["cstack", "--native", "--json", "--id", thread["id"], "--core", path]
    return jweft(*words).ok().records("thread")[0]


def stack_sizes(path):
    records = jweft("nmt-stacks", "--json", "--core", path).records("stack")
    return {it["os_tid"]: it for it in records}


def test_a_cut_before_libjvm_leaves_native_frames_and_stack_sizes(written, cut):
    core, _, _, libjvm = written
    path = cut(core.path, offset_of(core.path, libjvm))
    assert_refused(threads(path), "no Java threads.*cstack --native")
    assert_refused(jweft("vthreads", "why", "--core", path), "no Java threads")

    whole, stacks = stack_sizes(core.path), native_stacks(path)
    assert stacks.keys() == whole.keys()
    expected = whole_stack(core.path, "Finalizer")
    assert len(native_top(expected)) > 3
    assert native_top(stacks[expected["os_tid"]]) == native_top(expected)
    assert "Java frames begin at" in stacks[expected["os_tid"]]["error"]

    sizes = stack_sizes(path)
    assert sizes.keys() == whole.keys()
    for figure in ["reserved", "guard", "committed", "resident", "used"]:
        assert sizes[expected["os_tid"]][figure] == whole[expected["os_tid"]][figure]


def test_a_cut_within_the_heap_leaves_each_threads_top_frame(written, cut):
    core = written[0]
    path = cut(core.path, load_segments(core.path)[0][1] + 5000)
    assert_refused(threads(path), "the stacks of 0:")
    expected = whole_stack(core.path, "Finalizer")
    found = native_stacks(path)[expected["os_tid"]]
    assert native_top(found) == native_top(expected)[: len(found["frames"])] != []
    assert "cut short" in found["error"]
    assert {it["resident"] for it in stack_sizes(path).values()} == {None}


def test_a_library_whose_header_is_lost_must_still_fit_its_mappings(written, cut):
    core, _, _, libjvm = written
    path = cut(core.path, offset_of(core.path, libjvm))
    other = jdk("25").home
    result = jweft("cstack", "--native", "--json", "--core", path, "--jdk", other)
    assert "its segments differ from the target's mappings" in result.stderr
    frames = [frame for it in result.records("thread") for frame in it["frames"]]
    assert {it["symbol"] for it in frames if it["module"] == "libjvm.so"} == {None}


def test_gcore_without_its_notes_still_has_the_java_threads(written, cut):
    core = written[1]
    [notes] = [it[2] for it in program_headers(core.path) if it[0] == PT_NOTE]
    result = threads(cut(core.path, notes))
    assert "list of OS threads" in result.stderr
    assert_matches_truth(result.records("thread"), core.truth())
    assert_refused(threads(cut(core.path, notes // 4)), "cut short.*OS threads is lost too")


def test_a_cut_minidump_leaves_native_frames(written, cut):
    whole = written[2]
    path = cut(whole, whole.stat().st_size - 100)
    assert_refused(threads(path), "cut short before the JVM's own data")
    expected = whole_stack(whole, "Finalizer")
    assert native_top(native_stacks(path)[expected["os_tid"]]) == native_top(expected)


def test_a_cut_compressed_core_gives_what_the_plain_one_does(written, cut, tmp_path):
    core, _, _, libjvm = written
    path = cut(core.path, offset_of(core.path, libjvm))
    packed = subprocess.check_output(["zstd", "-1c", path])
    (tmp_path / "packed").write_bytes(packed[:-1])
    assert native_stacks(tmp_path / "packed") == native_stacks(path)
