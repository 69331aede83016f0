"""Each case sets up a JVM, and measures jweft and a peer on that one process or its core."""

import itertools
import statistics
import subprocess
from collections.abc import Callable
from pathlib import Path

import jdmpview
from harness import GDB, LLDB, SHELL, Core, Jvm, jweft_command, named

from .debuggers import debuggers
from .measure import STOPPED, Peer, Report, Trial, command, peak_own_memory, shell, stat, words_for
from .page import in_browsers

GROUP = "vthreads --group"
MILLION = 1_000_000


def crowd(kind: str, count: int, ballast_mib: int = 0, jdk: str = "25") -> Jvm:
    """Crowd.java at rest, with a heap in which it fits with room to spare."""
    heap_mib = 256 + count * 3 // 1024 + ballast_mib * 5 // 4
    flags = jdmpview.SYSTEM_DUMP if jdk == "openj9" else ["-XX:+UseG1GC", "-Xss256k"]
    jvm = Jvm(jdk, "Crowd", f"-Xmx{heap_mib}m", *flags, args=[kind, count, ballast_mib])
    jvm.settle()
    return jvm


def core_of(jvm: Jvm) -> Core:
    """A kernel core that is on disk and in the page cache, so that no trial pays for either."""
    core = jvm.kernel_core(at_rest=False)
    subprocess.run(["sync", core.path], check=True)
    shell(core, GROUP)()
    return core


def million(report: Report) -> None:
    with crowd("virtual", MILLION) as jvm:
        used, dump = int(jvm.ask("used")), jvm.directory / "dump.json"
        export = f"vthreads export --format json --output {dump}"
        jcmd = command(jvm.jdk.tool("jcmd"), jvm.pid, "Thread.dump_to_file", "-format=json", dump)

        def afresh(trial: Trial) -> Trial:
            return lambda: (dump.unlink(missing_ok=True), trial())[1]

        def pause(line: str) -> Trial:
            return lambda: stat(SHELL.run(jvm, f"{line} --stats").ok().stderr, STOPPED)

        # jcmd goes last, since its garbage makes the heap another one.
        exports, pauses, live, group_pauses = report.sample(
            afresh(shell(jvm, export)), afresh(pause(export)), shell(jvm, GROUP), pause(GROUP)
        )
        snapshot = jvm.gcore(at_rest=False)
        [theirs] = report.sample(Peer(afresh(jcmd)))
        dump.unlink()
        report.faster("1,000,000 threads, live: `export --format json`", exports, "`jcmd`", theirs)
        report.alone("The target's pause in that", pauses)
        report.alone(f"The same, live: `{GROUP}`", live)
        report.alone("The target's pause in that", group_pauses)
        jvm.process.kill()
        subprocess.run(["sync", snapshot.path], check=True)
        from_core(report, snapshot, used, theirs)


def from_core(report: Report, core: Core, used: int, jcmd: list[float]) -> None:
    plain_read = command("dd", f"if={core.path}", "of=/dev/null", "bs=1M", f"count={used >> 20}")
    plain_read()
    shell(core, GROUP)()
    ours, read = report.sample(shell(core, GROUP), Peer(plain_read))
    report.faster(f"The same, from a core: `{GROUP}`", ours, "that `jcmd`", jcmd)
    report.within("The same", ours, f"one read of {used >> 20} MiB", read)

    first = SHELL.run(core, "vthreads --limit 1 --json").ok().records("thread")[0]["vthread"]
    [alone] = report.sample(shell(core, f"cstack {first}"))
    report.alone("`cstack ADDR` in the shell, with its start", alone)
    for line in ("vthreads", "vthreads why", "vthreads tree"):
        [times] = report.sample(shell(core, line))
        report.within(f"`{line}` from that core", times, f"`{GROUP}`", ours)
    lines = [f"{line} --stats" for line in (GROUP, f"cstack {first}", "vthreads")]
    for debugger in (GDB, LLDB):
        sessions = [debugger.session(core, lines) for _ in range(report.runs)]
        group, cstack, again = (
            [stat(result.stderr, "total") for result in results]
            for results in zip(*sessions, strict=True)
        )
        report.within(f"`{GROUP}` in {debugger.name}", group, "the shell", ours)
        report.alone("Then `cstack ADDR`", cstack)
        report.alone("Then `vthreads`, which finds no thread anew", again)


def stall(jvm: Jvm, line: str) -> Trial:
    """The longest time for which the JVM's ticking thread stood still during the command."""
    run = shell(jvm, line)
    return lambda: (jvm.ask("stall"), run(), int(jvm.ask("stall")) / 1e9)[2]


def stalls(report: Report) -> None:
    with crowd("virtual", MILLION) as jvm, crowd("virtual", 10_000) as few:
        for it in (jvm, few):
            it.ask("tick")
        for line in (GROUP, "vthreads why"):
            free = f"{line} --no-block"
            blocking, brief, of_few, took, usual = report.sample(
                stall(jvm, line),
                stall(jvm, free),
                stall(few, free),
                shell(jvm, free),
                shell(jvm, line),
            )
            report.faster(
                f"1,000,000 threads: longest stall in `{free}`", brief, "blocking", blocking
            )
            report.within("The same", brief, "10,000 threads", of_few)
            report.within("The time that it takes", took, "blocking", usual)


def varied(report: Report) -> None:
    with crowd("mixed", MILLION) as mixed, crowd("virtual", MILLION) as plain:
        export = "vthreads export --format json --output /dev/null"
        ours, theirs = report.sample(shell(mixed, export), shell(plain, export))
        work = "1,000,000 threads on locks, queues and sockets, over 5,000 stacks"
        report.within(f"{work}, live: `export --format json`", ours, "the plain crowd", theirs)
        ours, theirs = report.sample(*(shell(core_of(it), GROUP) for it in (mixed, plain)))
        report.within(f"The same, from a core: `{GROUP}`", ours, "the plain crowd", theirs)


def hundred_thousand(report: Report) -> None:
    with crowd("waiters", 100_000) as jvm:
        core = core_of(jvm)
        group, why = report.sample(shell(core, GROUP), shell(core, "vthreads why"))
        [in_gdb] = report.sample(lambda: stat(GDB.run(core, f"{GROUP} --stats").stderr, "total"))
    report.alone(f"100,000 waiters for a lock: `{GROUP}`", group)
    report.alone("The same in gdb", in_gdb)
    report.within("The same: `vthreads why`", why, f"`{GROUP}`", group)


def waits(report: Report) -> None:
    for kind, what in [("waiters", "one lock"), ("futures", "a future each")]:
        with crowd(kind, MILLION) as jvm:
            core = core_of(jvm)
            group, why = report.sample(shell(core, GROUP), shell(core, "vthreads why"))
            [sizes] = report.sample(bytes_a_thread(core, "vthreads why", MILLION))
        report.within(f"1,000,000 threads that wait for {what}: `why`", why, f"`{GROUP}`", group)
        report.row("Its memory", f"{statistics.median(sizes):.0f} bytes a thread", "", "", sizes)


def coroutines(report: Report) -> None:
    flags = ["-Xmx1200m", "-XX:+UseG1GC", f"-Dcount={MILLION}"]
    with Jvm("25", "CoroutineHangs", *flags, args=["crowd"], libraries="newest") as jvm:
        jvm.ask("gc")
        used, core, line = int(jvm.ask("used")), core_of(jvm), "vthreads --async --group"
        read = command("dd", f"if={core.path}", "of=/dev/null", "bs=1M", f"count={used >> 20}")
        group, why, live, plain = report.sample(
            *(shell(core, it) for it in (line, "vthreads why", "jheap --live")), Peer(read)
        )
    work = f"1,000,000 coroutines, from a core: `{line}`"
    report.within(work, group, f"one read of {used >> 20} MiB", plain)
    report.within("The same", group, "`jheap --live`", live)
    report.within("The same: `vthreads why`", why, f"`{line}`", group)
    with crowd("virtual", MILLION) as jvm:
        core = core_of(jvm)
        why, without = report.sample(
            shell(core, "vthreads why"), shell(core, "vthreads why --no-async")
        )
    report.within("1,000,000 threads and no task: `vthreads why`", why, "`--no-async`", without)


def platform(report: Report) -> None:
    with crowd("platform", 2000, jdk="temurin25") as jvm:
        core, tool = core_of(jvm), jvm.jdk.tool
        jhsdb = command(tool("jhsdb"), "jstack", "--exe", tool("java"), "--core", core.path)
        ours, theirs = report.sample(shell(core, "vthreads --platform --all --stacks"), Peer(jhsdb))
    report.faster("2,000 platform threads, from a core", ours, "`jhsdb jstack`", theirs)


def openj9(report: Report) -> None:
    with crowd("virtual", 10_000, jdk="openj9") as jvm:
        core = jdmpview.system_dump(jvm)
        lines = SHELL.run(core, "vthreads --all --format ddr").ok().stdout.splitlines()
        stacks = [" ".join(it.split()[:2]) for it in lines if it.startswith("!continuationstack")]
        assert len(stacks) == 10_000
        script = jvm.directory / "commands"
        script.write_text("\n".join(["!vthreads", *stacks, "quit", ""]))
        peer = command(jvm.jdk.tool("jdmpview"), "-core", core.path, "-cmdfile", script)
        ours, theirs = report.sample(shell(core, "vthreads --all --stacks"), Peer(peer))
    report.faster("10,000 threads on OpenJ9, all stacks", ours, "`jdmpview`", theirs)


def large_heap(report: Report) -> None:
    with crowd("virtual", 1000, 8192) as large, crowd("virtual", 1000) as small:
        ours, theirs = report.sample(shell(large, GROUP), shell(small, GROUP))
    report.within("1,000 threads beside 8 GiB of other objects, live", ours, "without", theirs)


def bytes_a_thread(core: Core, line: str, count: int) -> Trial:
    def trial() -> float:
        idle, peak = (peak_own_memory(words_for(core, it)) for it in ("cstack --id 3", line))
        return (peak - idle) / count

    return trial


def heap_dump(report: Report) -> None:
    with crowd("virtual", MILLION) as jvm:
        path = jvm.directory / "heap"

        def afresh(trial: Trial) -> Trial:
            return lambda: (trial(), path.unlink())[0]

        ours, theirs = report.sample(
            afresh(shell(jvm, f"vthreads export --format hprof -o {path}")),
            Peer(afresh(command(jvm.jdk.tool("jcmd"), jvm.pid, "GC.heap_dump", "-all", path))),
        )
        work = "1,000,000 threads, live: `export --format hprof`"
        report.within(work, ours, "`jcmd GC.heap_dump -all`", theirs)


def heap(report: Report) -> None:
    def hoard(objects: int, jdk: str) -> Jvm:
        flags = [f"-Xmx{256 + objects * 40 // 2**20}m", "-XX:+UseG1GC"]
        jvm = Jvm(jdk, "Hoard", *flags, args=[0, objects // 4])
        jvm.ask("gc")
        return jvm

    with hoard(10 * MILLION, "temurin25") as jvm:
        core, tool = core_of(jvm), jvm.jdk.tool
        words = ["jmap", "--histo", "--exe", tool("java"), "--core", core.path]
        ours, theirs = report.sample(shell(core, "jheap"), Peer(command(tool("jhsdb"), *words)))
    report.faster("10,000,000 objects, from a core: `jheap`", ours, "`jhsdb jmap --histo`", theirs)
    with hoard(50 * MILLION, "25") as jvm:
        core = core_of(jvm)
        [whole] = SHELL.run(core, "jheap --json").records("heap")
        [last] = SHELL.run(core, "jheap --class 'Hoard.Link' --limit 1 --json").records("object")
        mebibytes = whole["bytes"] >> 20
        read = Peer(command("dd", f"if={core.path}", "of=/dev/null", "bs=1M", f"count={mebibytes}"))
        for name, line in [
            ("jheap", "jheap"),
            ("jobject --path", f"jobject {last['address']} --path"),
            ("jheap --retainers", "jheap --retainers"),
        ]:
            ours, theirs = report.sample(shell(core, line), read)
            report.within(
                f"50,000,000 objects: `{name}`", ours, f"one read of {mebibytes} MiB", theirs
            )
        size = peak_own_memory(words_for(core, "jheap --retainers")) / whole["objects"]
        report.row("Its memory", f"{size:.0f} bytes an object", "", "")


def small_core(report: Report) -> None:
    def exported(jvm: Jvm, work: str) -> tuple[int, Core]:
        path = jvm.directory / "small"

        def pause(line: str) -> Trial:
            return lambda: stat(SHELL.run(jvm, f"{line} --stats").ok().stderr, STOPPED)

        ours, why = report.sample(pause(f"vthreads export --format core -o {path}"), pause("why"))
        report.within(f"{work}: the pause of `export --format core`", ours, "that of `why`", why)
        return path.stat().st_size, jvm.kernel_core(at_rest=False)

    for work, start in {
        "1,000 threads and 500 MB of data": lambda: Jvm(
            "25", "Customers", "-Xmx768m", args=[1000, 500]
        ),
        "100,000 threads": lambda: crowd("virtual", 100_000),
    }.items():
        with start() as jvm:
            size, whole = exported(jvm, work)
            stored = whole.path.stat().st_blocks * 512
            beside = f"the kernel's core on disk: {stored / 1e6:.0f} MB"
            report.row("Its size", f"{size / 1e6:.1f} MB", beside, f"{stored / size:.3g}× smaller")


def growth(report: Report) -> None:
    measured = []
    for count in (100_000, MILLION, 5 * MILLION):
        with crowd("virtual", count) as jvm:
            core = core_of(jvm)
            [times] = report.sample(shell(core, GROUP))
            export = "vthreads export --format json --output /dev/null"
            lines = (GROUP, export, "vthreads why")
            peaks = report.sample(*(bytes_a_thread(core, line, count) for line in lines))
        measured.append((count, times))
        work = f"{count:,} threads, from a core: `{GROUP}`"
        report.row(work, f"{statistics.median(times) / count * 1e9:.0f} ns a thread", "", "", times)
        works = ["Its memory", "That of `export --format json`", "That of `why`"]
        for work, sizes in zip(works, peaks, strict=True):
            report.row(work, f"{statistics.median(sizes):.0f} bytes a thread", "", "", sizes)
    for (few, before), (many, after) in itertools.pairwise(measured):
        scaled = [it * many / few for it in before]
        report.within(f"{many:,} threads", after, f"{many // few} times {few:,}", scaled)


def dump(report: Report) -> None:
    measured = []
    for count in (100_000, MILLION):
        with crowd("virtual", count) as jvm:
            path = jvm.directory / "dump.json"
            SHELL.run(jvm, f"vthreads export --format json --output {path}").ok()
            jvm.process.kill()
            size = path.stat().st_size

            def words(path: Path = path) -> list[str]:
                return [jweft_command(), *GROUP.split(), "--dump", str(path)]

            times, peaks = report.sample(
                lambda: command(*words())(), lambda: peak_own_memory(words())
            )
        measured.append((size, times))
        report.alone(f"A JSON dump of {size / 1e6:,.0f} MB: `{GROUP}`", times)
        share = statistics.median(peaks) / size
        report.row("Its memory", f"{share:.0%} of the file's size", "", "", peaks)
    (small, before), (large, after) = measured
    scaled = [it * large / small for it in before]
    report.within("The larger dump", after, f"{large / small:.0f} times the smaller", scaled)


def deep_trials(jvm: Jvm) -> dict[str, Trial]:
    """Every command that walks stacks, on Recursions.java."""
    threads = SHELL.run(jvm, "vthreads --platform --json").ok().records("thread")
    virtual, platform = (named(threads, name)["id"] for name in ("mutual-0", "platform"))
    frames = SHELL.run(jvm, f"cstack --id {virtual} --slots --json").ok().records()[0]["frames"]
    shared = next(it for it in frames if it["method"] == "ping")["slots"][0]["value"]
    forms = ["--stacks", "--group", "--json", "check", "why", "locks", "tree"]
    lines = {f"vthreads {form}": f"vthreads {form} --platform" for form in forms}
    for name in ("json", "text", "folded", "pprof", "html", "hprof"):
        line = f"vthreads export --format {name}"
        lines[line] = f"{line} --output /dev/null"
    lines["vthreads search --json"] = f"vthreads search {shared['address']} --json"
    lines["cstack --slots"] = f"cstack --id {virtual} --slots"
    lines["cstack --native"] = f"cstack --id {platform} --native"
    lines["nmt-stacks"] = "nmt-stacks"
    return {name: shell(jvm, line) for name, line in lines.items()}


def depth(report: Report, few: int = 20_000, many: int = 200_000) -> None:
    # G1 refuses to freeze a stack this deep.
    flags = ["-Xmx1g", "-Xss256m", "-XX:+UseSerialGC", "-Xint"]
    with (
        Jvm("25", "Recursions", *flags, args=[few, 2]) as shallow,
        Jvm("25", "Recursions", *flags, args=[many, 2]) as deep,
    ):
        short = deep_trials(shallow)
        for name, trial in deep_trials(deep).items():
            before, after = report.sample(short[name], trial)
            scaled = [it * many / few for it in before]
            work = f"Four threads of {many:,} frames, live: `{name}`"
            report.within(work, after, f"{many // few} times {few:,}", scaled)


def page(report: Report) -> None:
    for kind, how in [("virtual", "parked"), ("mixed", "over 5,000 stacks")]:
        with crowd(kind, MILLION) as jvm:
            file = jvm.directory / "page.html"
            SHELL.run(jvm, f"vthreads export --format html --output {file}").ok()
            jvm.process.kill()
            in_browsers(report, f"1,000,000 threads, {how}", file)


CASES: dict[str, Callable[[Report], None]] = {
    case.__name__.replace("_", "-"): case
    for case in (
        million,
        stalls,
        varied,
        hundred_thousand,
        waits,
        coroutines,
        platform,
        openj9,
        large_heap,
        heap_dump,
        heap,
        small_core,
        growth,
        dump,
        depth,
        page,
        debuggers,
    )
}
