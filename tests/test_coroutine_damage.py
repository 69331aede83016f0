"""Coroutines whose library is not as jweft knows it, or whose chain is damaged."""

import os
import struct
import zipfile
from pathlib import Path

from harness import SHELL, Jvm, compile_java, jdk, kotlin, wait_until

# The bytes of each kind of constant after its tag, text aside.
CONSTANT_SIZES = {5: 8, 6: 8, 7: 2, 8: 2, 15: 3, 16: 2, 19: 2, 20: 2}


def renamed(data, names):
    """A class file with these replacements in its texts."""
    pieces, at, left = [data[:10]], 10, struct.unpack_from(">H", data, 8)[0] - 1
    while left:
        tag = data[at]
        if tag == 1:
            end = at + 3 + struct.unpack_from(">H", data, at + 1)[0]
            text = replaced(data[at + 3 : end], names)
            pieces.append(struct.pack(">BH", 1, len(text)) + text)
        else:
            end = at + 1 + CONSTANT_SIZES.get(tag, 4)
            pieces.append(data[at:end])
        at, left = end, left - 1 - (tag in (5, 6))
    return b"".join(pieces) + data[at:]


def replaced(text, names):
    for old, new in names.items():
        text = text.replace(old.encode(), new.encode())
    return text


def start(folder, scene, names):
    """CoroutineHangs.kt, with the replacements made in it and in kotlinx.coroutines."""
    classes, fixture = kotlin.compile_kotlin("CoroutineHangs", compile_java("Fixture", jdk("8")))
    files = {it.name: it.read_bytes() for it in Path(classes).glob("*.class")}
    jars = kotlin.jars("newest")
    with zipfile.ZipFile(
        next(it for it in jars.split(os.pathsep) if "coroutines-core" in it)
    ) as jar:
        files |= {it: jar.read(it) for it in jar.namelist() if it.endswith(".class")}
    with zipfile.ZipFile(folder / "renamed.jar", "w") as jar:
        for name, data in files.items():
            jar.writestr(replaced(name.encode(), names).decode(), renamed(data, names))
    path = os.pathsep.join([str(folder / "renamed.jar"), str(fixture), jars])
    flags = ["-XX:TieredStopAtLevel=1", "-cp", path]
    jvm = Jvm("25", "CoroutineHangs", *flags, args=[scene], libraries="newest")
    jvm.settle()
    return jvm


def test_a_shaded_library_is_read(tmp_path):
    with start(tmp_path, "mutexes", {"kotlinx/coroutines": "shaded/kotlinx/coroutines"}) as jvm:
        wait_until(lambda: "40 tasks" in SHELL.run(jvm, "vthreads why").stdout, "all wait")
        assert SHELL.run(jvm, "vthreads why").ok().stdout.startswith("Deadlock (proven)")


def test_a_renamed_field_costs_the_wait_and_no_stack(tmp_path):
    with start(tmp_path, "mutexTwice", {"acquirers": "waiters"}) as jvm:
        result = SHELL.run(jvm, "vthreads --async --stacks")
        assert "at Ledger.both(" in result.stdout and "has no field acquirers" in result.stderr
        assert SHELL.run(jvm, "vthreads why").stdout.startswith("Not clear")


def test_frames_without_metadata_keep_their_classes(tmp_path):
    with start(tmp_path, "mutexTwice", {"internal/DebugMetadata;": "internal/Gone;"}) as jvm:
        result = SHELL.run(jvm, "vthreads --async --stacks").ok()
        assert "at Ledger$both$1.invokeSuspend(Unknown Source)" in result.stdout
        assert "no @DebugMetadata" in result.stderr


def test_a_minified_library_is_a_gap(tmp_path):
    with start(tmp_path, "mutexTwice", {"JobSupport": "a"}) as jvm:
        for command in ("vthreads --async", "vthreads why"):
            result = SHELL.run(jvm, command)
            assert result.status == 3 and "classes have been renamed" in result.stderr


def test_a_chain_of_frames_that_leads_back_to_itself_is_cut_and_keeps_its_name():
    with Jvm("25", "CoroutineHangs", args=["cyclic"], libraries="newest") as jvm:
        result = SHELL.run(jvm, "vthreads --async --json")
        [task] = result.records("task")
        assert (result.status, task["name"]) == (3, "cyclic") and "form a cycle" in task["error"]
        assert 0 < len(task["frames"]) < 10
