"""Runs a command with helper threads and without."""

import os
import re

from harness import jweft, missing, wait_until

READING = ["batches read"]
TRACING = ["shares traced", *READING]


def require_two_cores():
    if len(os.sched_getaffinity(0)) == 1:
        missing("second core", "run on a machine with two")


def is_helped(result, work=READING):
    return all(re.search(rf"stats: {it} by helpers: [1-9]", result.stderr) for it in work)


def with_help(run, work=READING):
    """On a busy machine the work may be done before a helper has started."""
    return wait_until(lambda: is_helped(result := run(), work) and result, "a helper takes part")


def agreed(command, *target, work=READING):
    """The one answer that the command gives with and without helpers."""
    words, cpu = [*command.split(), *target, "--stats"], min(os.sched_getaffinity(0))
    helped = with_help(lambda: jweft(*words), work)
    alone = jweft(*words, preexec_fn=lambda: os.sched_setaffinity(0, [cpu]))
    assert "by helpers" not in alone.stderr
    answers = [
        (it.status, re.sub(r'"time": ".*"', "", it.stdout), it.stderr.partition("stats:")[0])
        for it in (helped, alone)
    ]
    # Not `==` in the assertion, whose report would compare a hundred megabytes.
    assert len(set(answers)) == 1
    return helped
