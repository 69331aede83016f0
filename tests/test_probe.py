"""`vthreads why --fail-on hung` as a health probe."""

import os
import subprocess

from harness import SHELL, Jvm, named
from harness.frontends import jweft_command
from planting import replaced

HUNG = 4
PROBE = "vthreads why --json --fail-on hung"


def test_the_probe_passes_only_after_a_complete_look_that_finds_nothing(tmp_path):
    with Jvm("25", "Hangs", args=["monitorDeadlock"]) as jvm:
        jvm.truth()
        assert SHELL.run(jvm, "vthreads why").status == 0
        result = SHELL.run(jvm, PROBE)
        assert (result.status, len(result.records("finding"))) == (HUNG, 1)
        assert SHELL.run(jvm, f"{PROBE} --name nobody").status == HUNG
        assert SHELL.run(jvm, f"{PROBE} --output {tmp_path}/verdict").status == HUNG
        assert '"finding"' in (tmp_path / "verdict").read_text()
        assert SHELL.run(jvm, "vthreads why --fail-on slow").status == 2

        reader, writer = os.pipe()
        os.close(reader)
        words = [jweft_command(), *PROBE.split(), "--pid", str(jvm.pid)]
        closed_pipe = subprocess.run(words, stdout=writer)
        os.close(writer)
        assert closed_pipe.returncode == HUNG
    assert SHELL.run(jvm, PROBE).status == 1, "the JVM has gone"


def test_the_probe_does_not_pass_on_a_partial_look():
    with Jvm("25", "Debugged", args=["virtual"]) as jvm:
        core = jvm.kernel_core()
        assert SHELL.run(core, PROBE).status == 0
        [lock] = SHELL.run(core, "vthreads locks --json").ok().records("lock")
        [record] = SHELL.run(core, f"jobject --json {lock['address']}").ok().records("object")
        tail = int(named(record["fields"], "tail")["value"]["address"], 16)
        # The heap lies below 4 GiB, so a compressed reference is the address itself.
        with replaced(core, lock["address"], "<I", tail, 0x1238):
            result = SHELL.run(core, PROBE)
        assert (result.status, result.records("finding")) == (3, [])
