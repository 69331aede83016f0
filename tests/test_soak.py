"""A busy JVM, stopped at random instants, never shows a stack that it can't have."""

import pytest

from exhibits import NEWEST
from harness import Jvm, jweft
from harness.frontends import Result
from soak import BUSY, COMMAND, Tally, soak

COLLECTORS = [
    ("21", "-XX:+UseG1GC"),
    ("21", "-XX:+UseSerialGC"),
    ("21", "-XX:+UseZGC"),
    ("21", "-XX:+UseZGC -XX:+ZGenerational"),
    ("21", "-XX:+UseShenandoahGC"),
    ("25", "-XX:+UseG1GC"),
    ("25", "-XX:+UseSerialGC"),
    ("25", "-XX:+UseParallelGC"),
    ("25", "-XX:+UseZGC"),
    ("25", "-XX:+UseShenandoahGC"),
]


@pytest.mark.parametrize("jdk", ["21", "25", *NEWEST])
def test_a_busy_jvm_shows_only_legal_stacks(jdk):
    with Jvm(jdk, "Soak") as jvm:
        tally = soak(jvm, 40)
    assert not tally.faults, tally
    assert tally.running > 0, tally
    assert tally.complete > 0.95, tally


@pytest.mark.full
def test_a_thousand_stops_over_all_collectors():
    stacks = incomplete = 0
    for jdk, flags in COLLECTORS:
        with Jvm(jdk, "Soak", *flags.split()) as jvm:
            tally = soak(jvm, 1000 // len(COLLECTORS))
        print(jdk, flags, tally)
        assert not tally.faults, tally
        stacks += tally.stacks
        incomplete += tally.incomplete.total()
    assert incomplete / stacks <= 0.005


def test_the_checker_notices_a_frame_out_of_place():
    with Jvm("21", "Soak") as jvm:
        result = jweft(*COMMAND, "--pid", jvm.pid)
    lines = [line for line in result.stdout.splitlines() if any(f'"{it}"' in line for it in BUSY)]
    assert any('"method":"applyAsInt"' in line for line in lines)
    tally = Tally()
    tally.add(Result(0, result.stdout.replace('"method":"applyAsInt"', '"method":"leaf"'), ""))
    assert any("does not call" in fault for fault in tally.faults)
