"""Compiles and runs the programs in tests/java and tests/kotlin, with Fixture.java inside each."""

import contextlib
import ctypes
import hashlib
import json
import os
import queue
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

from . import cores, jdks, kotlin
from .frontends import NEWEST_GDB
from .tools import PATIENCE, ROOT, TOOLS, missing, wait_until

SOURCES = ROOT / "tests/java"
CLASSES = ROOT / "target/test-classes"
PR_SET_PTRACER = 0x59616D61
PR_SET_PTRACER_ANY = ctypes.c_ulong(-1)

# Small reservations keep cores small. A test's own flags come later, so they win.
HOTSPOT_FLAGS = [
    "-Xmx64m",
    "-XX:CompressedClassSpaceSize=32m",
    "-XX:ReservedCodeCacheSize=32m",
    "-XX:MaxJavaStackTraceDepth=100000",
]
OPENJ9_FLAGS = ["-Xmx64m", "-XX:codecachetotal=16m", "-Xshareclasses:none"]


def jars(age):
    """The class path of the "older" or the "newest" libraries of tests/libraries/pom.xml."""
    found = sorted((TOOLS / "libraries" / age).glob("*.jar")) or missing(f"{age} Java libraries")
    return os.pathsep.join(map(str, found))


def compile_java(program, jdk, preview=False, libraries=None):
    """The class path of tests/java/PROGRAM.java, compiled unless an earlier run did that."""
    if preview:
        compiler = jdks.jdk(str(jdk.feature)) if jdk.openj9 else jdk
        options = ["--enable-preview", "--release", str(jdk.feature)]
    else:
        compiler, options = (
            jdks.jdk("21"),
            ["--release", "21" if jdk.feature >= 21 else "8"],
        )
    options += ["-proc:none", "-cp", jars(libraries)] if libraries else []
    sources = sorted(_sources(program, set()))
    digest = hashlib.sha256(repr([options, *map(Path.read_text, sources)]).encode())
    classes = CLASSES / f"{program}-{digest.hexdigest()[:16]}"
    if not classes.exists():
        CLASSES.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(dir=CLASSES))
        command = [
            compiler.tool("javac"),
            "-J-XX:TieredStopAtLevel=1",
            "-g",
            "-encoding",
            "UTF-8",
        ]
        done = subprocess.run(
            [*command, *options, "-d", scratch, *sources],
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        try:
            scratch.rename(classes)
        except OSError:
            # Another run of the tests compiled the same sources meanwhile.
            shutil.rmtree(scratch)
    return classes


def _sources(name, found):
    """A class's file and, in turn, the files of the classes that it mentions."""
    path = SOURCES / f"{name}.java"
    if path.exists() and path not in found:
        found.add(path)
        for mention in set(re.findall(r"\b[A-Z]\w+", path.read_text())):
            _sources(mention, found)
    return found


def _allow_inspection():
    hard_limit = resource.getrlimit(resource.RLIMIT_CORE)[1]
    resource.setrlimit(resource.RLIMIT_CORE, (hard_limit, hard_limit))
    # Under Yama only an ancestor may attach, and jweft is the JVM's sibling.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0)


class Jvm:
    """A running test program that has called `Fixture.ready()`.

    Leaving `with` ends it and deletes `directory`, its working directory, with any core in it.
    `wrapper` is a command to put before `java`, and `libraries` is "older" or "newest".
    """

    def __init__(
        self, jdk, program, *flags, args=(), preview=False, env=None, wrapper=(), libraries=None
    ):
        self.jdk = jdks.jdk(jdk) if isinstance(jdk, str) else jdk
        if "-Xnocompressedrefs" in flags and not (self.jdk.home / "lib/default").exists():
            missing("full references in this OpenJ9", "test a build with both kinds", optional=True)
        if (kotlin.SOURCES / f"{program}.kt").exists():
            classes = kotlin.compile_kotlin(program, compile_java("Fixture", jdks.jdk("8")))
            classes = os.pathsep.join([*map(str, classes), kotlin.jars(libraries)])
        else:
            classes = compile_java(program, self.jdk, preview, libraries)
            classes = f"{classes}{os.pathsep}{jars(libraries)}" if libraries else classes
        command = [*wrapper, self.jdk.tool("java"), "-cp", classes]
        command += OPENJ9_FLAGS if self.jdk.openj9 else HOTSPOT_FLAGS
        command += ["--enable-preview"] if preview else []
        self.directory = Path(tempfile.mkdtemp(prefix="jweft-test-"))
        self.output = []
        self._replies = queue.Queue()
        self.process = subprocess.Popen(
            [*command, *flags, program, *map(str, args)],
            cwd=self.directory,
            # Each malloc arena reserves 64 MiB, which gcore would write out.
            env={**os.environ, "MALLOC_ARENA_MAX": "1", **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            preexec_fn=_allow_inspection,
        )
        self.pid = self.process.pid
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            assert self._reply() == "ready"
        except BaseException:
            self.close()
            raise

    @classmethod
    def shapes(cls, jdk, *flags, **options):
        """Shapes.java at rest, or PlatformShapes.java before JDK 21.

        On HotSpot, -Xbatch makes the hot methods compile in time.
        """
        jdk = jdks.jdk(jdk) if isinstance(jdk, str) else jdk
        program = "Shapes" if jdk.feature >= 21 else "PlatformShapes"
        jvm = cls(jdk, program, *([] if jdk.openj9 else ["-Xbatch"]), *flags, **options)
        jvm.truth()
        return jvm

    def send(self, request):
        """Makes a request without waiting for the reply, as for one that crashes the JVM."""
        self.process.stdin.write(f"{request}\n".encode())
        self.process.stdin.flush()

    def ask(self, request):
        """The reply to "gc", or to a request that the program registered with `Fixture.on`."""
        self.send(request)
        return self._reply()

    def settle(self):
        """Waits until every OS thread of the JVM sleeps."""
        wait_until(lambda: self._asleep() and self._asleep(), "the JVM comes to rest")

    def truth(self):
        """The JVM's own account of its threads, once they are at rest.

        Each has `id`, `name`, `virtual`, `state`, `frames`, `description` (its `toString()`) and
        `steady`, which is false for one that may move or end at any time. Where `compiled_lines` is
        false, the JVM itself misreports the lines of compiled frames.
        """

        def at_rest():
            before = json.loads(self.ask("truth"))
            self.settle()
            after = json.loads(self.ask("truth"))
            self.settle()
            return _steady(before) == _steady(after) and after

        threads = wait_until(at_rest, "the JVM's threads stop moving")
        for thread in threads:
            # In an unmounted thread, OpenJ9 gives a compiled frame its callee's bytecode index.
            unmounted = thread["virtual"] and "@" not in thread["description"]
            thread["compiled_lines"] = not (self.jdk.openj9 and unmounted)
            # OpenJ9's attach listener naps a few times before it settles.
            thread["steady"] &= not thread["name"].startswith("Attach API")
        return threads

    def kernel_core(self, at_rest=True):
        """Kills the JVM and returns its core, which has no truth unless `at_rest`."""
        cores.require_kernel_cores()
        truth = self.truth() if at_rest else []
        # OpenJ9 catches SIGABRT and writes dumps of its own.
        self.process.send_signal(signal.SIGSYS if self.jdk.openj9 else signal.SIGABRT)
        return self.await_core(truth)

    def await_core(self, truth=()):
        """Waits for the JVM to die, and returns the core that it leaves."""
        cores.require_kernel_cores()
        self.process.wait(PATIENCE)
        path = next(self.directory.glob("core*"), None)
        assert path, f"the JVM left no core:\n{''.join(self.output)}"
        return cores.Core(path, self.jdk, list(truth))

    def gcore(self, at_rest=True):
        """A core written by gdb, which has no truth unless `at_rest`. The JVM lives on."""
        truth = self.truth() if at_rest else []
        path = self.directory / "gcore"
        # These JDKs come with a glibc whose guard pages gdb 13 can't copy past.
        cores.gcore(self.pid, path, NEWEST_GDB.binary if self.jdk.feature >= 26 else "gdb")
        return cores.Core(path, self.jdk, truth)

    def jcmd(self, *words):
        command = [self.jdk.tool("jcmd"), str(self.pid), *map(str, words)]
        return subprocess.check_output(command, text=True, timeout=PATIENCE)

    def close(self):
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _listen(self):
        with self.process.stdout as lines:
            for line in lines:
                if line.startswith(b"@@ "):
                    self._replies.put(line[3:].decode().rstrip("\n"))
                else:
                    self.output.append(line.decode(errors="replace"))
        self._replies.put(None)

    def _reply(self):
        reply = None
        with contextlib.suppress(queue.Empty):
            reply = self._replies.get(timeout=PATIENCE)
        assert reply is not None, f"the JVM did not reply; it printed:\n{''.join(self.output)}"
        return reply

    def _asleep(self):
        return self.all_threads_are("S")

    def all_threads_are(self, state):
        """Whether every OS thread is in this state, given as the kernel's letter for it."""
        try:
            stats = [path.read_bytes() for path in Path(f"/proc/{self.pid}/task").glob("*/stat")]
        except (FileNotFoundError, ProcessLookupError):
            return False
        return all(stat.rpartition(b") ")[2].startswith(state.encode()) for stat in stats)


def _steady(truth):
    return {thread["id"]: thread for thread in truth if thread["steady"]}
