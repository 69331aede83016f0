"""Stops a JVM in the middle of a phase of a collection. The JVM's own log says when it is there."""

import contextlib
import random
import re
import signal
import time

from harness import wait_until

LOG = "-Xlog:gc,gc+start,gc+phases,gc+phases+start=debug:file=gc.log:tags:filecount=0"
INSTANTS = random.Random(1)


def _is_in(jvm, phase):
    """Whether the log's last word on `phase` is that it has begun."""
    with (jvm.directory / "gc.log").open("rb") as log:
        log.seek(max(0, log.seek(0, 2) - 8192))
        lines = re.findall(
            rf"(?m)^(\[gc[^\]]*\]) GC\(\d+\) (?:\w: )?(?:{phase})", log.read().decode()
        )
    return bool(lines) and "start" in lines[-1]


@contextlib.contextmanager
def stopped_in(jvm, phase):
    """Holds a JVM that was started with LOG in a phase, named by a regular expression."""

    log = jvm.directory / "gc.log"
    before = log.stat().st_size

    def catch():
        jvm.process.send_signal(signal.SIGCONT)
        time.sleep(INSTANTS.uniform(0, 0.005))
        jvm.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: jvm.all_threads_are("T"), "the JVM stops")
        # On a busy machine the JVM may not have run at all since it was last held.
        return log.stat().st_size > before and _is_in(jvm, phase)

    wait_until(catch, f"the JVM is caught in {phase!r}")
    try:
        yield
    finally:
        jvm.process.send_signal(signal.SIGCONT)
