"""What the kernel says of a test's processes."""

import contextlib
import signal
from pathlib import Path

from harness import wait_until


def status(pid, field):
    """A field of /proc/PID/status, for each thread."""
    values = []
    for path in Path(f"/proc/{pid}/task").glob("*/status"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            lines = path.read_text().splitlines()
            values += [line.split()[1] for line in lines if line.startswith(f"{field}:")]
    return values


def suspend(jvm):
    """Stops the JVM as Ctrl-Z would, so that nothing in it changes."""
    jvm.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: jvm.all_threads_are("T"), "the JVM is suspended")
