"""The last release, built from git, and the comparison of its answers with ours."""

import functools
import shutil
import subprocess

from harness import ROOT, Result, missing, require
from harness.tools import PATIENCE

COMMIT = "8312c97"
FOLDER = ROOT / "target" / f"jweft-{COMMIT}"

# The manual promises that these are there, and not how they are worded.
PROSE = {"explanation", "explanations", "cure", "message", "details", "error", "unavailable"}


@functools.cache
def binary():
    """Its single binary, without optimisation. It is built once and kept."""
    program, source = FOLDER / "jweft", FOLDER / "source"
    if not program.exists():
        archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
        if archive.returncode != 0:
            missing(f"commit {COMMIT}", "fetch the whole history")
        source.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=source, check=True)
        build = [require("cargo"), "build", "--quiet", "--locked", "--package", "jweft-cli"]
        subprocess.run([*build, "--target-dir", "target"], cwd=source, check=True)
        (source / "target/debug/jweft").rename(program)
        shutil.rmtree(source)
    return program


def run(*words):
    """Runs `jweft WORDS…` of that release."""
    command = [binary(), *map(str, words)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE)
    return Result(done.returncode, done.stdout.decode(), done.stderr.decode())


def differences(theirs, ours, path=""):
    """Where `ours` lacks something of `theirs` or has another value. It may add fields."""
    if type(theirs) is not type(ours):
        yield f"{path}: was {theirs!r:.200}, is {ours!r:.200}"
    elif path.rpartition(".")[2] in PROSE:
        return
    elif isinstance(theirs, dict):
        for field, value in theirs.items():
            if field in ours:
                yield from differences(value, ours[field], f"{path}.{field}")
            else:
                yield f"{path}.{field}: was {value!r:.200}, is gone"
    elif isinstance(theirs, list):
        if len(theirs) != len(ours):
            yield f"{path}: had {len(theirs)} entries, has {len(ours)}"
        for index, pair in enumerate(zip(theirs, ours, strict=False)):
            yield from differences(*pair, f"{path}[{index}]")
    elif theirs != ours:
        yield f"{path}: was {theirs!r:.200}, is {ours!r:.200}"


def fields(value, path):
    """The path of every field in a record, such as `thread.frames.line`."""
    if isinstance(value, dict):
        for field, inner in value.items():
            yield f"{path}.{field}"
            yield from fields(inner, f"{path}.{field}")
    elif isinstance(value, list):
        for inner in value:
            yield from fields(inner, path)
