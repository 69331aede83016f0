"""OpenJ9's own dumps, and its own reader's account of them."""

import re
import signal
import subprocess
from dataclasses import dataclass, field

from harness import Core, cores, wait_until

# SIGQUIT then writes a system dump from a forked child, with every thread held at a safe point.
SYSTEM_DUMP = [
    "-Xdump:none",
    "-Xdump:system:events=user,request=exclusive+prepwalk,file=system.dmp",
]

FRAME = re.compile(r"> (\w.*) frame: bp = ")
METHOD = re.compile(r"> \tMethod: ([^(]+)\.([^.(]+)\(")
REFERENCE = re.compile(
    r"\t(?:JIT-RegisterMap-O-Slot|(?:\w+ )?O-Slot[^\[]*|F-Slot|Push|JNI-Ref)\[(0x\w+)\] = (0x\w+)"
)
COMPILED = re.compile(r"JIT frame: bp = \w+, pc = (\w+), unwindSP = (\w+)")


@dataclass
class Frame:
    """A frame as `!continuationstackslots` or `!stackslots` prints it."""

    kind: str
    method: tuple = ()
    # The object in each slot, by the slot's address.
    references: dict = field(default_factory=dict)
    # The stack pointer and pc of a compiled frame.
    registers: tuple = ()


def system_dump(jvm):
    """Has a JVM that was started with SYSTEM_DUMP write one. The JVM lives on."""
    cores.require_kernel_cores()
    truth = jvm.truth()
    jvm.process.send_signal(signal.SIGQUIT)
    return await_dump(jvm, truth)


def await_dump(jvm, truth=()):
    """The system.dmp that a JVM is about to write."""
    wait_until(lambda: any("JVMDUMP010I" in line for line in jvm.output), "the dump is written")
    return Core(jvm.directory / "system.dmp", jvm.jdk, list(truth))


def run(core, commands):
    """What jdmpview prints for each command."""
    script = core.path.with_suffix(".commands")
    script.write_text("".join(f"{command}\n" for command in commands))
    words = [core.jdk.tool("jdmpview"), "-core", core.path, "-cmdfile", script]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    answers = re.split(r"(?m)^> .*\n", done.stdout.decode(errors="replace"))[1:]
    assert len(answers) >= len(commands), done.stdout[-2000:]
    return answers[: len(commands)]


def frames(answer):
    """The frames of a walk, innermost first."""
    assert "END STACK WALK (rc = NONE)" in answer, answer[-2000:]
    found = []
    for line in answer.splitlines():
        if match := FRAME.search(line):
            found.append(Frame(match[1]))
            if match := COMPILED.search(line):
                found[-1].registers = (match[2], match[1])
        elif match := METHOD.search(line):
            found[-1].method = (match[1].replace("/", "."), match[2])
        elif (match := REFERENCE.search(line)) and int(match[2], 16):
            found[-1].references[int(match[1], 16)] = int(match[2], 16)
    return found
