"""Seeded damage to the words that jweft reads in a real core never makes it panic or run away."""

import bisect
import contextlib
import os
import random
import resource
import struct
import subprocess
from collections import Counter

import pytest

from core_file import load_segments
from exhibits import JDKS
from harness import ROOT, jweft

MEMORY_CAP = 1 << 30
CPU_SECONDS_CAP = 20
COMMANDS = [
    "vthreads --stacks --platform --json",
    "vthreads why",
    "vthreads locks",
    "vthreads tree",
    "vthreads check",
    "vthreads export --format json",
    "nmt-stacks",
    "cstack --slots --native --carrier {mounted}",
    "jobject --depth 3 {mounted}",
]


@pytest.fixture(scope="module", autouse=True)
def build_words_read():
    build = ["cargo", "build", "--quiet", "--locked", "--workspace", "--example=words_read"]
    subprocess.run(build, cwd=ROOT, check=True)


def words_read(core, command):
    """The words by segment, so that a small structure is hit as often as the heap."""
    example = [ROOT / "target/debug/examples/words_read", core.path, *command]
    segments, found = load_segments(core.path), {}
    for line in subprocess.check_output(example, text=True).split():
        address = int(line, 16)
        start, offset, _ = segments[bisect.bisect(segments, (address + 1,)) - 1]
        found.setdefault(start, []).append((address, offset + address - start))
    return list(found.values())


def damage(old, address, neighbours, rng):
    """Another value for a word: noise, an extreme, or a pointer that may close a cycle."""
    half = 32 * rng.randrange(2)
    narrow = rng.choice([0, 1, 0x7FFF_FFFF, 0xFFFF_FFFF, address & 0xFFFF_FFFF])
    choices = [
        rng.getrandbits(64),
        old ^ 1 << rng.randrange(64),
        old + rng.choice([-64, -8, -1, 1, 8, 64]),
        rng.choice([0, -1, 1 << 63, (1 << 63) - 1]),
        address - 8 * rng.randrange(8),
        rng.choice(neighbours)[0],
        old & ~(0xFFFF_FFFF << half) | narrow << half,
    ]
    return rng.choice([it % (1 << 64) for it in choices if it % (1 << 64) != old])


@contextlib.contextmanager
def damaged(descriptor, words, rng):
    """Damages one to three words for a while, and yields what it did."""
    saved, changes = [], []
    try:
        for _ in range(rng.randint(1, 3)):
            neighbours = rng.choice(words)
            address, offset = rng.choice(neighbours)
            saved.append((os.pread(descriptor, 8, offset), offset))
            old = int.from_bytes(saved[-1][0], "little")
            new = damage(old, address, neighbours, rng)
            os.pwrite(descriptor, struct.pack("<Q", new), offset)
            changes.append(f"{address:#x}: {old:#x} -> {new:#x}")
        yield changes
    finally:
        for old, offset in reversed(saved):
            os.pwrite(descriptor, old, offset)


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP, CPU_SECONDS_CAP))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@pytest.mark.parametrize(
    ("jdk", "rounds"), [("25", 8), *(pytest.param(it, 560, marks=pytest.mark.full) for it in JDKS)]
)
def test_damage_gives_an_answer_or_a_message(exhibits, jdk, rounds):
    """560 rounds of 9 commands are 5,040 corruptions for each JVM."""
    exhibit, rng = exhibits(jdk), random.Random(1)
    mounted = exhibit.run("vthreads --mounted --json").ok().records("thread")[0]["vthread"]
    statuses, failures = Counter(), []
    with exhibit.core.path.open("r+b") as file:
        for line in COMMANDS:
            command = line.format(mounted=mounted).split()
            words = words_read(exhibit.core, command)
            for _ in range(rounds):
                with damaged(file.fileno(), words, rng) as changes:
                    result = jweft(*command, "--core", exhibit.core.path, preexec_fn=capped)
                statuses[result.status] += 1
                if result.status not in (0, 1, 3) or "internal error" in result.stderr:
                    failures.append(f"{line}: {changes}: {result.status} {result.stderr[-300:]}")
    print(f"exit statuses: {dict(statuses)}")
    assert not failures, "\n".join(failures[:20])
    assert statuses[1] + statuses[3] > statuses.total() / 10, "the damage went unnoticed"
