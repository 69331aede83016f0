"""Stops Soak.java at random instants, and checks every stack against that program's source."""

import random
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from harness import jweft

SOURCE = (Path(__file__).parent / "java/Soak.java").read_text().splitlines()
PARKED = [f"parked-{n}" for n in range(40)]
BUSY = [f"busy-{n}" for n in range(6)] + ["busy-platform"]
COMMAND = ["vthreads", "--json", "--stacks", "--platform"]

# The VM calls these itself, from any bytecode that needs a class or throws.
UPCALLS = {"loadClass", "<clinit>", "<init>"}
# No Java code of the program's is beneath a thread's own `run`.
BOTTOMS = {"java.lang.VirtualThread", "java.lang.Thread"}


@dataclass
class Tally:
    stops: int = 0
    stacks: int = 0
    running: int = 0
    incomplete: Counter = field(default_factory=Counter)
    faults: list = field(default_factory=list)

    @property
    def complete(self):
        return 1 - self.incomplete.total() / self.stacks

    def add(self, result):
        """Checks one run of COMMAND."""
        self.stops += 1
        if result.status not in (0, 3):
            self.faults.append(f"exit status {result.status}: {result.stderr}")
            return
        threads = result.records("thread")
        names = Counter(thread["name"] for thread in threads)
        wrong = [name for name in PARKED + BUSY if names[name] != 1]
        if wrong and (result.status == 0 or any(names[name] for name in wrong)):
            self.faults.append(f"not listed exactly once: {wrong}; {result.stderr}")
        elif wrong:
            self.stacks += len(wrong)
            self.incomplete[f"not listed: {_general(result.stderr)}"] += len(wrong)
        for thread in threads:
            self.stacks += 1
            self.running += thread["name"] in BUSY and (
                thread["carrier"] is not None or not thread["virtual"]
            )
            if thread["error"]:
                self.incomplete[_general(thread["error"])] += 1
            fault = _fault(thread)
            if fault:
                shown = [f"{it['method']}:{it['line']}" for it in thread["frames"]]
                self.faults.append(f"{thread['name']}: {fault}: {shown}")

    def __str__(self):
        lines = [
            f"{self.stops} stops, {self.stacks} stacks ({self.running} of running threads), "
            f"{self.complete:.3%} complete, {len(self.faults)} faults"
        ]
        lines += [f"  {count} x {reason}" for reason, count in self.incomplete.most_common()]
        return "\n".join(lines + self.faults[:20])


def soak(jvm, stops, seed=1):
    tally, instants = Tally(), random.Random(seed)
    for _ in range(stops):
        time.sleep(instants.uniform(0.005, 0.05))
        tally.add(jweft(*COMMAND, "--pid", jvm.pid))
    return tally


def _general(message):
    return re.sub(r"0x[0-9a-f]+", "…", message.strip())[:200]


def _fault(thread):
    """What makes this stack one that the program can't have."""
    frames, name = thread["frames"], thread["name"]
    if name not in PARKED + BUSY and thread["id"] is None:
        return None if thread["error"] or not frames else "it has frames and no identity"
    if name not in PARKED + BUSY:
        ours = name != "main" and name != "churn" and any(map(_is_work, frames))
        return "it has another thread's frames" if ours else None
    for callee, caller in zip(frames, frames[1:], strict=False):
        if not _may_call(caller, callee):
            return f"{caller['method']} does not call {callee['method']} there"
    if thread["error"]:
        return None
    own = [frame["method"] for frame in frames if frame["file"] == "Soak.java"]
    if not own or own[-1] != "run" or frames[-1]["class"] not in BOTTOMS:
        return "it lacks its bottom"
    if name in PARKED and (own != ["rest", "run"] or thread["state"] != "WAITING"):
        return "it is not parked"
    if thread["virtual"] and not thread["carrier"] and not _may_rest(frames[0]):
        return "it is unmounted where it can't be"
    return None


def _is_work(frame):
    return frame["class"].startswith(("Soak$Work", "Soak$Busy", "Soak$Parked"))


def _may_rest(frame):
    in_library = frame["class"].startswith(("java.lang.", "jdk.internal.vm.", "java.util."))
    return in_library or frame["method"] in ("locked", "loadClass")


def _may_call(caller, callee):
    if caller["file"] != "Soak.java":
        if not _is_work(callee):
            return True
        return callee["method"] == "run" and caller["class"] in BOTTOMS
    if callee["method"] in UPCALLS:
        return True
    line = SOURCE[caller["line"] - 1]
    return caller["line"] > 0 and f"{callee['method']}(" in line
