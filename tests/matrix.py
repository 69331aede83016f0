"""The support matrix. Each cell starts a real JVM and compares jweft's answer with its own."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

import phases
from comparisons import at_rest, in_full_collection, in_motion
from harness import (
    Jvm,
    compile_java,
    jdk,
    require,
)

COLUMNS = {
    "8": "8",
    "11": "11",
    "17": "17",
    "21": "21",
    "22": "22",
    "23": "23",
    "24": "24",
    "25": "25",
    "26": "26",
    "27": "27",
    "28": "28",
    "temurin25": "Temurin 25",
}
DIAGNOSTIC = "-XX:+UnlockDiagnosticVMOptions"
EXPERIMENTAL = "-XX:+UnlockExperimentalVMOptions"


def _jar(home, folder):
    """Class-data archives take classes only from a jar."""
    made = shutil.make_archive(folder / "shapes", "zip", compile_java("Shapes", home))
    return Path(made).rename(folder / "shapes.jar")


def _archive(write, *read):
    def prepare(home, folder):
        flags, archive = ["-cp", _jar(home, folder)], folder / "archive"
        with Jvm(home, "Shapes", *flags, f"{write}={archive}") as training:
            training.process.stdin.close()
            training.process.wait()
        return home, [*flags, *(flag.format(archive) for flag in read)]

    return prepare


def _stripped(home, folder):
    copy = folder / "jdk"
    shutil.copytree(home.home, copy, copy_function=lambda real, link: Path(link).symlink_to(real))
    # The launcher and the VM find the JDK from their own real paths.
    for name in ("bin/java", "lib/libjli.so", "lib/server/libjvm.so"):
        (copy / name).unlink()
        shutil.copy(home.home / name, copy / name)
    subprocess.run([require("strip"), "--strip-all", copy / "lib/server/libjvm.so"], check=True)
    return replace(home, home=copy), []


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    jdks: str
    flags: str = ""
    # The JDKs that every run of the tests takes.
    usual: str = ""
    # What the JVM must print, to show that the flags had their effect.
    prints: str = ""
    prepare: Callable | None = None
    phases: tuple = ()
    check: Callable | None = None

    def run(self, name):
        """The text of one cell. It raises an error where jweft and the JVM disagree."""
        with tempfile.TemporaryDirectory(prefix="jweft-test-") as folder:
            home, flags = jdk(name), []
            if self.prepare:
                home, flags = self.prepare(home, Path(folder))
            flags += self.flags.split() + ([phases.LOG] if self.phases else [])
            with Jvm.shapes(home, *flags) as jvm:
                assert re.search(self.prints, "".join(jvm.output)), jvm.output
                return (self.check or (in_motion if self.phases else at_rest))(jvm, self)


G1, SERIAL, PARALLEL = "-XX:+UseG1GC", "-XX:+UseSerialGC", "-XX:+UseParallelGC"
# These move every object that they can.
ZGC = "-XX:+UseZGC -XX:ZFragmentationLimit=0"
GENERATIONAL = f"{ZGC} -XX:+IgnoreUnrecognizedVMOptions -XX:+ZGenerational"
SHENANDOAH = "-XX:+UseShenandoahGC"
EAGER = f"{DIAGNOSTIC} {SHENANDOAH} -XX:ShenandoahGCHeuristics=aggressive"
YOUNG = "-Xms64m -Xmn40m -XX:SurvivorRatio=1 -XX:+NeverTenure"
SLIDING = "-XX:MarkSweepDeadRatio=0"
COMPACT = "-XX:+UseCompactObjectHeaders"
COOPS = "-Xlog:gc+heap+coops=debug"

PAUSE = ("Pause Young",)
RELOCATION = ("Concurrent Mark", "Concurrent Relocate")
EVACUATION = (
    "Concurrent marking",
    "Concurrent evacuation",
    "Concurrent update references",
)
FULL = {"phases": ("Pause Full",), "check": in_full_collection}

TABLES = {
    "Collector": [
        Row("g1", "G1", "8 11 17 21 22 23 24 25 26 27 28 temurin25", G1, usual="11 27"),
        Row("serial", "Serial", "8 11 17 21 22 23 24 25 26 27 28", SERIAL),
        Row("parallel", "Parallel", "8 11 17 21 22 23 24 25 26 27 28", PARALLEL, usual="8 27"),
        Row("cms", "CMS", "8 11", "-XX:+UseConcMarkSweepGC"),
        Row("zgc", "ZGC, one generation", "17 21", ZGC, usual="17"),
        Row("zgc-gen", "ZGC, generational", "21 22 23 24 25 26 27 28 temurin25", GENERATIONAL),
        Row("shenandoah", "Shenandoah", "17 21 22 23 24 25 26 27 28", SHENANDOAH),
        Row(
            "shenandoah-gen",
            "Shenandoah, generational",
            "25 26 27 28",
            f"{SHENANDOAH} -XX:ShenandoahGCMode=generational",
        ),
        Row(
            "epsilon",
            "Epsilon",
            "11 17 21 22 23 24 25 26 27 28",
            f"{EXPERIMENTAL} -XX:+UseEpsilonGC -Xmx256m",
        ),
    ],
    "Stopped in": [
        Row(
            "g1-young",
            "G1: a young collection",
            "21 25 27",
            f"{G1} {YOUNG}",
            usual="21",
            phases=PAUSE,
        ),
        Row(
            "serial-young",
            "Serial: a young collection",
            "21 25 27",
            f"{SERIAL} {YOUNG}",
            phases=PAUSE,
        ),
        Row(
            "parallel-young",
            "Parallel: a young collection",
            "21 25 27",
            f"{PARALLEL} {YOUNG}",
            phases=PAUSE,
        ),
        Row("zgc-moving", "ZGC, one generation: marking, relocation", "21", ZGC, phases=RELOCATION),
        Row(
            "zgc-gen-moving",
            "ZGC, generational: marking, relocation",
            "21 25 26 27 28",
            GENERATIONAL,
            usual="25 27",
            phases=RELOCATION,
        ),
        Row(
            "shenandoah-moving",
            "Shenandoah: marking, evacuation, updating",
            "21 25 27",
            EAGER,
            phases=EVACUATION,
        ),
        Row("g1-full", "G1: a full collection", "21 25", f"{G1} {SLIDING}", **FULL),
        Row(
            "serial-full",
            "Serial: a full collection",
            "21 25",
            f"{SERIAL} {SLIDING}",
            usual="25",
            **FULL,
        ),
        Row("parallel-full", "Parallel: a full collection", "21 25", PARALLEL, **FULL),
        Row(
            "shenandoah-full",
            "Shenandoah: a full collection",
            "21 25",
            f"{SHENANDOAH} -XX:-ExplicitGCInvokesConcurrent",
            **FULL,
        ),
    ],
    "Setting": [
        Row("wide-oops", "`-XX:-UseCompressedOops`", "8 21 25 27", "-XX:-UseCompressedOops"),
        Row(
            "wide-classes",
            "`-XX:-UseCompressedClassPointers`",
            "17 21 25",
            "-XX:-UseCompressedClassPointers",
        ),
        Row(
            "shifted",
            "6 GiB heap: shifted pointers",
            "21 25",
            f"{PARALLEL} -Xmx6g -Xms32m {COOPS}",
            prints="Zero based, Oop shift amount: 3",
        ),
        Row(
            "based",
            "31 GiB heap: based pointers",
            "21 25",
            f"{PARALLEL} -Xmx31g -Xms32m {COOPS}",
            usual="21",
            prints="Non-zero",
        ),
        Row(
            "aligned",
            "40 GiB heap, `-XX:ObjectAlignmentInBytes=16`",
            "21 25",
            f"{SERIAL} -Xmx40g -Xms32m -XX:ObjectAlignmentInBytes=16 {COOPS}",
            prints="Oop shift amount: 4",
        ),
        Row("huge", "40 GiB heap: full-width pointers", "21 25", f"{G1} -Xmx40g -Xms64m"),
        Row("huge-zgc", "256 GiB heap under ZGC", "21 25", f"{ZGC} -Xmx256g -Xms64m"),
        Row("compact", "`-XX:+UseCompactObjectHeaders`", "25 26 temurin25", COMPACT, usual="25"),
        Row(
            "compact-young",
            "The same, stopped in a young collection",
            "25",
            f"{COMPACT} {G1} {YOUNG}",
            phases=PAUSE,
        ),
        Row(
            "wide-headers",
            "`-XX:-UseCompactObjectHeaders`",
            "27 28",
            "-XX:-UseCompactObjectHeaders",
        ),
        Row("no-archive", "`-Xshare:off`", "21 25", "-Xshare:off"),
        Row(
            "app-archive",
            "An application's class-data archive",
            "21 25",
            "-Xshare:on",
            prepare=_archive("-XX:ArchiveClassesAtExit", "-XX:SharedArchiveFile={}"),
        ),
        Row(
            "aot",
            "An ahead-of-time cache",
            "25 26 27 28",
            "-XX:AOTMode=on",
            usual="27",
            prepare=_archive("-XX:AOTCacheOutput", "-XX:AOTCache={}"),
        ),
        Row("xint", "`-Xint`", "21 25", "-Xint"),
        Row("xcomp", "`-Xcomp`", "21 25", "-Xcomp -XX:ReservedCodeCacheSize=64m"),
        Row("c1", "C1 only", "21 25", "-XX:TieredStopAtLevel=1"),
        Row("bound", "`-XX:-VMContinuations`", "21 25", f"{EXPERIMENTAL} -XX:-VMContinuations"),
        Row(
            "untracked",
            "`-Djdk.trackAllThreads=false`",
            "21 25 temurin25",
            "-Djdk.trackAllThreads=false",
        ),
        Row("untracked-zgc", "The same, under ZGC", "21 25", f"-Djdk.trackAllThreads=false {ZGC}"),
        Row("stripped", "A stripped `libjvm.so`", "21 25", usual="25", prepare=_stripped),
    ],
}
ROWS = [row for rows in TABLES.values() for row in rows]


def _cell(row, name):
    if name not in row.jdks.split():
        return ""
    try:
        return row.run(name)
    except pytest.skip.Exception as reason:
        print(f"{row.key}-{name}: {reason}", file=sys.stderr)
        return "NOT RUN"
    except Exception as error:
        print(f"{row.key}-{name}: {error!r}", file=sys.stderr)
        return "FAILED"


def main():
    parser = argparse.ArgumentParser(prog="scripts/matrix", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=" ".join(row.key for row in ROWS))
    wanted, failed = parser.parse_args().rows, False
    if unknown := set(wanted) - {row.key for row in ROWS}:
        parser.error(f"no row is called {', '.join(sorted(unknown))}; --help lists them")
    for heading, rows in TABLES.items():
        names = [name for name in COLUMNS if any(name in row.jdks.split() for row in rows)]
        if rows := [row for row in rows if row.key in wanted or not wanted]:
            print(f"| {heading} |", *(f"{COLUMNS[name]} |" for name in names))
            print("|---" * (len(names) + 1) + "|")
            for row in rows:
                cells = [_cell(row, name) for name in names]
                failed |= "FAILED" in cells
                print(f"| {row.title} |", *(f"{cell} |" for cell in cells), flush=True)
            print()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
