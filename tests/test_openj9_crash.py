"""A real OpenJ9 that crashes in compiled code, read from the dump that it writes."""

import os
import re

import pytest

from harness import SHELL, Core, Jvm, cores, frames_of, named
from harness.tools import PATIENCE
from test_slots import frame_of, variables

COMPILED = (
    "-Xjit:disableAsyncCompilation,count=10,optLevel=warm,"
    "limit={CompiledCrash.inner*|CompiledCrash.outer*},dontInline={CompiledCrash.rest*}"
)
DUMPS = [
    "-Xdump:none",
    "-Xdump:system:events=gpf,file=system.dmp",
    "-Xdump:java:events=gpf,file=javacore.txt",
]
UD2 = b"\x0f\x0b"


def java_frames(thread):
    return [frame for frame in thread["frames"] if "class" in frame]


def plant_illegal_instruction(jvm):
    """Where `rest` returns to. Its frame has that address two words beneath its argument."""
    argument = int(variables(frame_of(jvm, "crasher", "rest"))["latch"]["location"], 16)
    with open(f"/proc/{jvm.pid}/mem", "r+b", buffering=0) as memory:
        pc = int.from_bytes(os.pread(memory.fileno(), 8, argument - 16), "little")
        os.pwrite(memory.fileno(), UD2, pc)
    return pc


@pytest.mark.parametrize(
    ("kind", "flags"), [("platform", []), ("virtual", []), ("virtual", ["-Xnocompressedrefs"])]
)
def test_the_crash_and_its_stack_are_those_of_the_vms_own_report(kind, flags):
    """The VM turns a SIGSEGV in compiled code into an exception, so this is a SIGILL."""
    cores.require_kernel_cores()
    with Jvm("openj9", "CompiledCrash", COMPILED, *DUMPS, *flags, args=[kind]) as jvm:
        truth = named(jvm.truth(), "crasher")
        pc = plant_illegal_instruction(jvm)
        jvm.send("crash")
        jvm.process.wait(PATIENCE)
        dump = Core(jvm.directory / "system.dmp", jvm.jdk, [])
        result = SHELL.run(dump, "cstack --native --json").ok()
        report = (jvm.directory / "javacore.txt").read_text(errors="replace")
    [crash], [thread] = result.records("crash"), result.records("thread")
    assert (crash["signal"], crash["thread"]["name"]) == ("SIGILL", "crasher")
    assert int(crash["frame"]["pc"], 16) == int(re.search(r"RIP: (\w+)", report)[1], 16) == pc
    assert thread["virtual"] == (kind == "virtual")

    ours = java_frames(thread)
    assert [(it["method"], it["kind"]) for it in ours[:2]] == [
        ("inner", "inlined"),
        ("outer", "compiled"),
    ]
    assert ours[0]["signal"] == "SIGILL"
    beneath = frames_of({"frames": ours[2:]})
    assert beneath and beneath == frames_of(truth)[-len(beneath) :]
    assert len(ours) == len(frames_of(truth)) - [it[1] for it in frames_of(truth)].index("inner")
