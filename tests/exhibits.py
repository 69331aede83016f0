"""Exhibits.java, live or as a core beside the JDK's own thread dumps of the same process."""

import contextlib
import functools
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

import native_code
from harness import SHELL, Core, Jvm, named

# One of the JDKs after 25 is in every run, and the others in the wide sweeps.
NEWEST = ["27", *(pytest.param(it, marks=pytest.mark.full) for it in ("26", "28"))]
HOTSPOTS = ["21", "25"]
JDKS = [*HOTSPOTS, "openj9"]
SCRIPT_NAME = "</script><script>document.title='owned'</script>;\"\\ é線🧵"
ESCAPE_NAME = '\x1b[2J\n#1 "forged"\x9b\u202e\0'


def start(jdk, *flags):
    library = native_code.build("exhibits.c", "libexhibits.so", *native_code.LIBRARY)
    if jdk == "openj9":
        # Its own traces misreport the lines of compiled frames in unmounted threads.
        flags += ("-Xint", "--add-exports=java.base/jdk.internal.vm=ALL-UNNAMED")
    jvm = Jvm(jdk, "Exhibits", *flags, args=[library])
    jvm.truth()
    return jvm


def writes_thread_dumps(jdk):
    """Early builds of OpenJ9 for Java 25 abort when the JDK asks them for one."""
    libraries = jdk.home.glob("lib/default/libjvm.so")
    return not any(b"JVM_CreateThreadSnapshot unimplemented" in it.read_bytes() for it in libraries)


@dataclass
class Exhibit:
    """The dumps were taken before the thread with escape codes started, and the core after."""

    core: Core
    json_dump: Path | None = None
    text_dump: Path | None = None

    def with_dumps(self):
        """Skips a test that needs the JDK's own dumps where there are none."""
        if not self.json_dump:
            pytest.skip("this JVM can't write the JDK's thread dumps")
        return self

    def run(self, command):
        return SHELL.run(self.core, command)

    def id(self, name):
        return named(self.core.truth(), name)["id"]

    def stack(self, name, options=""):
        """The thread's record from `cstack`."""
        [record] = self.run(f"cstack --json --id {self.id(name)} {options}").ok().records("thread")
        return record

    def local(self, name, variable):
        """The slot of a variable of `hold` in the thread of this name."""
        frames = self.stack(name, "--slots")["frames"]
        [frame] = [frame for frame in frames if frame["method"] == "hold"]
        return named(frame["slots"], variable)


@pytest.fixture(scope="session")
def exhibits():
    """`exhibits(jdk)`: an Exhibit, made once and shared, so no test may change it."""
    with contextlib.ExitStack() as cleanup:

        @functools.cache
        def make(jdk):
            jvm = cleanup.enter_context(start(jdk))
            dumps = [jvm.directory / name for name in ("threads.json", "threads.txt")]
            if not writes_thread_dumps(jvm.jdk):
                dumps = []
            elif jvm.jdk.openj9:
                jvm.ask("dump")
            else:
                jvm.jcmd("Thread.dump_to_file", "-format=json", dumps[0])
                jvm.jcmd("Thread.dump_to_file", dumps[1])
            jvm.ask("escapes")
            return Exhibit(jvm.kernel_core(), *dumps)

        yield make


def assert_inert(text):
    """Nothing in the text would act on a terminal."""
    assert not re.search("[\0-\x09\x0b-\x1f\x7f-\x9f\u202e]", text)


def assert_refused(result, status, *words):
    """There is no answer, and one line says why."""
    assert (result.status, result.stdout) == (status, "")
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for word in words:
        assert word in result.stderr
