"""Pages exported from real JVMs and their dumps, each made once, for the browser tests."""

import hashlib
import json
import random
import subprocess
from functools import cached_property

from harness import SHELL, Jvm, jdk, jweft
from harness.tools import ROOT
from test_coroutine_hangs import at_rest
from test_coroutine_hangs import start as start_coroutine_hang
from test_future_chains import start as start_chains
from test_future_chains import tasks
from test_native_incidents import start as start_native_incident

# The names in Markup.java, as the page shows them.
MARKUP_NAME = '</script></pre><img src=x onerror=alert(1)> &amp; say "hi" \\'
ESCAPE_NAME = '\\u001b[2J\\n#1 "forged"\\u202eİ' + "🧵" * 40
OVERSIZED_THREADS = 30_000


class Pages:
    """Each property stages one incident, and gives its files and what the shell says of it."""

    def __init__(self, folder):
        self.folder = folder

    def export(self, name, *words):
        page = self.folder / f"{name}.html"
        result = jweft("vthreads", "export", "--format", "html", "-o", page, *words)
        assert result.status in (0, 3), result.stderr
        return page

    def from_dump(self, name, text):
        (self.folder / name).write_text(text)
        return self.export(name, "--dump", self.folder / name)

    def from_threads(self, name, threads):
        dump = {"threadDump": {"threadContainers": [{"container": "<root>", "threads": threads}]}}
        return self.from_dump(name, json.dumps(dump))

    @cached_property
    def bank(self):
        """The demo."""
        command = [jdk("25").tool("java"), "-Xmx128m", ROOT / "examples/Bank.java"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout.readline().startswith(b"The bank is stuck")
                target = ["--pid", process.pid]
                return {
                    "page": self.export("bank", *target),
                    "filtered": self.export("filtered", *target, "--name", "clerk-1"),
                    "pid": process.pid,
                    "why": jweft("vthreads", "why", *target).ok().stdout,
                    "threads": jweft("vthreads", "--platform", "--json", *target).records("thread"),
                }
            finally:
                process.kill()

    @cached_property
    def markup(self):
        """From a core, of a JVM whose host is named as in a container."""
        options = {"args": ["--password=hunter2"], "env": {"HOSTNAME": "<u>web-1</u>"}}
        with Jvm("25", "Markup", "-XX:TieredStopAtLevel=1", libraries="newest", **options) as jvm:
            target = ["--core", jvm.kernel_core(at_rest=False).path]
            return {
                "plain": self.export("plain", *target),
                "context": self.export("context", *target, "--context"),
                "about": self.export("about", *target, "--about", "trace-1"),
            }

    @cached_property
    def platform(self):
        """Deadlocks in a JVM that has no virtual threads."""
        with Jvm("17", "PlatformHangs") as jvm:
            jvm.truth()
            return {
                "live": self.export("platform", "--pid", jvm.pid),
                "jstack": self.from_dump("jstack", jvm.jcmd("Thread.print", "-l")),
            }

    @cached_property
    def pool(self):
        """A pool whose workers wait for a dead peer."""
        with Jvm("21", "Incidents", args=["workersAwaitPeer"]) as jvm:
            jvm.truth()
            dump = self.folder / "pool.json"
            pages = {"live": self.export("pool", "--pid", jvm.pid)}
            jvm.jcmd("Thread.dump_to_file", "-format=json", dump)
            return {**pages, "no locks": self.export("no-locks", "--dump", dump)}

    @cached_property
    def quiet(self):
        """A JVM with nothing to do."""
        with Jvm("25", "Resting") as jvm:
            jvm.settle()
            [verdict] = SHELL.run(jvm, "vthreads why --json").records("verdict")
            assert verdict["outcome"] == "clear"
            pages = {"live": self.export("quiet", "--pid", jvm.pid)}
            pages["threads alone"] = self.export("no-async", "--pid", jvm.pid, "--no-async")
            dump = jvm.jcmd("Thread.print", "-l")
            pages["jstack"] = self.from_dump("quiet-jstack", dump)
            pages["cut"] = self.from_dump("quiet-cut", dump[: dump.index('"Reference Handler"')])
            return pages

    @cached_property
    def coroutines(self):
        """Two take mutexes in both orders, and forty wait behind them."""
        with start_coroutine_hang("25", "newest", "mutexes") as jvm:
            return {
                "tasks": at_rest(jvm),
                "why": SHELL.run(jvm, "vthreads why").ok().stdout,
                "page": self.export("coroutines", "--pid", jvm.pid),
            }

    @cached_property
    def futures(self):
        """A ring of futures, and a chain beside it."""
        page = self.folder / "futures.html"
        export = f"vthreads export --format html --async -o {page}"
        with start_chains("21", "extremes", "-Dcount=3") as jvm:
            return {
                "page": page,
                "tasks": tasks(jvm),
                "why": SHELL.run(jvm, "vthreads why --async").ok().stdout,
                "record": SHELL.run(jvm, f"{export} --json").ok().records("export")[0],
                "said": SHELL.run(jvm, export).ok().stderr,
            }

    @cached_property
    def unowned_lock(self):
        """A dump in which threads wait for a lock whose owner it doesn't name."""
        stack = ["shop.Cart.add(Cart.java:1)"]
        lock = {"object": "java.util.concurrent.locks.ReentrantLock$NonfairSync@1f"}
        waiter = {"name": "waiter", "state": "WAITING", "parkBlocker": lock, "stack": stack}
        return self.from_threads("unowned", [{"tid": n, **waiter} for n in range(1, 13)])

    @cached_property
    def out_of_memory(self):
        flags = ["-Xmx32m", "-XX:+CrashOnOutOfMemoryError"]
        with start_native_incident("25", "fullHeap", *flags) as jvm:
            jvm.send("go")
            return self.export("crash", "--core", jvm.await_core().path)

    @cached_property
    def synthetic_oversized(self):
        """Names that don't compress, and more stacks than a page takes."""

        def thread(n):
            stack = [f"shop.Cart.add(Cart.java:{n % 21_000 + 1})"]
            name = f"n{n}-{hashlib.shake_128(b'%d' % n).hexdigest(150)}"
            return {"tid": n, "name": name, "virtual": True, "state": "WAITING", "stack": stack}

        return self.from_threads("synthetic", list(map(thread, range(1, OVERSIZED_THREADS + 1))))

    @cached_property
    def synthetic_heavy(self):
        """Names and stacks that each keep to their own limit, and together pass the page's."""
        dice = random.Random(1)
        frames = [f"a.B.m{dice.randbytes(20).hex()}(B.java:1)" for _ in range(50_000)]
        threads = [
            {"tid": n, "name": dice.randbytes(180).hex(), "stack": dice.choices(frames, k=50)}
            for n in range(1, 19_000)
        ]
        return self.from_threads("heavy", threads)
