"""Compiles the programs in tests/kotlin, all at once, since the compiler is slow to start."""

import fcntl
import hashlib
import os
import subprocess

from . import jdks
from .tools import ROOT, TOOLS, missing

SOURCES = ROOT / "tests/kotlin"
COMPILER = "org.jetbrains.kotlin.cli.jvm.K2JVMCompiler"


def jars(profile):
    """The class path of a profile of tests/libraries/kotlin.xml."""
    found = sorted((TOOLS / "kotlin" / profile).glob("*.jar")) or missing(f"Kotlin ({profile})")
    return os.pathsep.join(map(str, found))


def compile_kotlin(program, fixture):
    """The folders of a program's classes. `fixture` is that of Fixture.java.

    Those that need no Ktor are compiled against the older library, and so run on both.
    """
    uses_ktor = {path: "import io.ktor" in path.read_text() for path in SOURCES.glob("*.kt")}
    needs_newest = uses_ktor[SOURCES / f"{program}.kt"]
    sources = sorted(path for path, uses in uses_ktor.items() if uses == needs_newest)
    libraries = jars("newest" if needs_newest else "older")
    digest = hashlib.sha256(repr([libraries, *(it.read_text() for it in sources)]).encode())
    classes = fixture.parent / f"kotlin-{digest.hexdigest()[:16]}"
    with open(classes.with_suffix(".lock"), "w") as lock:
        # Another worker may be compiling the same sources.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not classes.exists():
            scratch = classes.with_suffix(".partial")
            java = [jdks.jdk("21").tool("java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
            options = ["-no-stdlib", "-no-reflect", "-nowarn", "-jvm-target", "1.8"]
            options += ["-cp", f"{fixture}{os.pathsep}{libraries}", "-d", scratch]
            command = [*java, "-cp", jars("compiler"), COMPILER, *options, *sources]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            scratch.rename(classes)
    return classes, fixture
