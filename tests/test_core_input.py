"""Cores that are compressed, damaged on the way, or given through a pipe."""

import os
import pty
import resource
import subprocess

import pytest

from harness import assert_matches_truth, jweft, require
from test_cores import assert_refused, assert_whole, start, threads


@pytest.fixture(scope="module")
def core():
    with start() as jvm:
        yield jvm.kernel_core()


def pack(line, source, target):
    """Runs a line of shell from one file into another, through a pipe as systemd-coredump does."""
    with source.open("rb") as plain, target.open("wb") as packed:
        subprocess.run(f"cat | {line}", shell=True, stdin=plain, stdout=packed, check=True)
    return target


@pytest.mark.parametrize(
    "line",
    [
        "pzstd -1",
        "zstd -1 --long=31",
        "lz4 -l",
        "split -b 9M --filter 'gzip -1'",
        pytest.param("bzip2 -1", marks=pytest.mark.full),
        pytest.param("xz -0", marks=pytest.mark.full),
    ],
)
def test_the_content_tells_the_compression_whatever_the_name(core, tmp_path, line):
    result = assert_whole(pack(line, core.path, tmp_path / "the core (2).tar.gz"), core.truth())
    assert "cut short" not in result.stderr


@pytest.mark.parametrize(("tool", "checksum"), [("gzip", -8), ("zstd", -4), ("lz4", -4)])
def test_a_bad_checksum_is_refused(core, tmp_path, tool, checksum):
    path = pack(f"{require(tool)} -1", core.path, tmp_path / "core")
    packed = bytearray(path.read_bytes())
    packed[checksum] ^= 1
    path.write_bytes(packed)
    assert_refused(threads(path), f"its {tool} stream is damaged")


def test_a_stream_that_has_lost_only_its_checksum_says_so(core, tmp_path):
    path = pack("zstd -1", core.path, tmp_path / "core")
    os.truncate(path, path.stat().st_size - 2)
    assert "cut short before its checksum" in assert_whole(path, core.truth()).stderr


def endless(line):
    """The answer for a core that a line of shell writes without end, if files may have 1 GiB."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 30, 1 << 30))

    with subprocess.Popen(line, shell=True, stdout=subprocess.PIPE) as writer:
        return threads("-", stdin=writer.stdout, preexec_fn=limit)


def test_what_is_no_core_is_refused_without_being_expanded(core):
    assert_refused(endless("seq inf | gzip -1"), "it is not a core file")
    assert_refused(endless("seq inf | zstd -1 | gzip -1"), "compressed twice, and holds zstd")
    assert_refused(endless(f"tar -cP '{core.path}' | zstd -1"), "it is a tar archive")
    assert_refused(endless(f"cat '{core.path}' /dev/zero"), "that its headers state")


def test_a_core_from_standard_input_or_a_named_pipe(core, tmp_path):
    with core.path.open("rb") as file:
        assert_matches_truth(threads("-", stdin=file).ok().records("thread"), core.truth())
    with subprocess.Popen(["zstd", "-1c", core.path], stdout=subprocess.PIPE) as writer:
        piped = threads("-", stdin=writer.stdout)
    assert_matches_truth(piped.ok().records("thread"), core.truth())
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen(["cp", core.path, tmp_path / "pipe"]) as writer:
        try:
            assert_whole(tmp_path / "pipe", core.truth())
        finally:
            writer.kill()


def test_standard_input_without_a_core_is_named():
    assert_refused(threads("-"), "it is empty")
    near, far = pty.openpty()
    with open(near, "rb"), open(far, "rb") as terminal:
        assert_refused(jweft("vthreads", "--core", "-", stdin=terminal), "it is a terminal")


def test_output_may_not_replace_the_core_on_standard_input(tmp_path):
    path = tmp_path / "core"
    path.write_text("the only copy")
    with path.open("rb") as file:
        result = threads("-", "--output", path, stdin=file)
    assert (result.status, path.read_text()) == (2, "the only copy")
    assert "is being read" in result.stderr
