"""`--dump` on each format of thread dump that a real JVM writes, against that JVM's own account."""

import bz2
import functools
import gzip
import lzma
import random
import re
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from exhibits import assert_refused
from harness import Jvm, frames_of, jweft, named, wait_until

FULL = pytest.mark.full
MONITORS, LOCKS, CLASSES = ((f"{it}-1", f"{it}-2") for it in ("monitor", "lock", "class"))
# For each JDK and format, the cycles that the format can show.
CYCLES = {
    "8": {
        "jstack": [MONITORS, LOCKS],
        "print -l": [MONITORS, LOCKS],
        "threadinfo": [MONITORS, LOCKS],
    },
    "21": {
        "print -l": [MONITORS, LOCKS, CLASSES],
        "plain": None,
        "json": None,
    },
    "25": {
        "jstack": [MONITORS, LOCKS, CLASSES],
        "print -l": [MONITORS, LOCKS, CLASSES],
        "sigquit": [MONITORS, LOCKS, CLASSES],
        "threadinfo": [MONITORS, LOCKS],
        "visualvm": [MONITORS, LOCKS],
        "plain": [MONITORS],
        "json": [MONITORS],
        "export text": [MONITORS],
        "export json": [MONITORS],
    },
    "27": {
        "print -l": [MONITORS, LOCKS, CLASSES],
        "plain": [MONITORS, LOCKS],
        "json": [MONITORS, LOCKS],
        "export text": [MONITORS, LOCKS],
        "export json": [MONITORS, LOCKS],
    },
    "openj9": {
        "javacore": [MONITORS, LOCKS, CLASSES],
        "print -l": [MONITORS],
        "visualvm": [MONITORS, LOCKS],
    },
}
FORMATS = [(jdk, form) for jdk, forms in CYCLES.items() for form in forms]
WITH_LOCKS = [(jdk, form) for jdk, form in FORMATS if CYCLES[jdk][form]]
ALL_THREADS = ("plain", "json", "export text", "export json")


def read(path, *words, **options):
    return jweft("vthreads", *words, "--dump", path, **options)


def threads(path, *words, **options):
    result = read(path, "--json", "--platform", "--stacks", *words, **options)
    return result, result.records("thread")


def take(jvm, form):
    """The bytes of one dump."""
    file, words = jvm.directory / "dump", form.split()
    if form == "jstack":
        return subprocess.check_output([jvm.jdk.tool("jstack"), str(jvm.pid)])
    if form == "sigquit":
        start = len(jvm.output)
        jvm.process.send_signal(signal.SIGQUIT)
        wait_until(lambda: "Heap\n" in jvm.output[start:], "the JVM has printed its threads")
        return "".join(jvm.output[start:]).encode()
    if form == "javacore":
        start = len(jvm.output)
        jvm.process.send_signal(signal.SIGQUIT)
        wait_until(lambda: "Processed dump" in "".join(jvm.output[start:]), "it is written")
        file = next(jvm.directory.glob("javacore*"))
    elif words[0] == "print":
        return jvm.jcmd("Thread.print", *words[1:]).encode()
    elif words[0] == "export":
        jweft("vthreads", "export", "--format", words[1], "--pid", jvm.pid, "--output", file).ok()
    elif form in ("plain", "json"):
        jvm.jcmd("Thread.dump_to_file", f"-format={form}", file)
    else:
        file = jvm.directory / jvm.ask(form)
    content = file.read_bytes()
    file.unlink()
    return content


@dataclass
class Look:
    """Dumped.java at one stage: its own account, and a file in each format."""

    truth: list
    files: dict[str, Path]


@pytest.fixture(scope="module")
def looks(tmp_path_factory):
    """`looks(jdk)`: a `Look` for "healthy", and one for "hung", which has virtual threads too."""

    def look(jvm, forms):
        folder, truth = tmp_path_factory.mktemp("dumps"), jvm.truth()
        for form in forms:
            (folder / form).write_bytes(take(jvm, form))
        return Look(truth, {form: folder / form for form in forms})

    @functools.cache
    def both(jdk):
        flags = ["-XX:+ShowUnmountedThreadStacks"] if jdk == "openj9" else []
        with Jvm(jdk, "Dumped", *flags) as jvm:
            healthy = look(jvm, [form for form in CYCLES[jdk] if CYCLES[jdk][form]])
            if jdk != "8":
                jvm.ask("virtual")
            jvm.ask("hang")
            return {"healthy": healthy, "hung": look(jvm, CYCLES[jdk])}

    return both


@pytest.mark.parametrize(("jdk", "form"), FORMATS)
def test_each_format_gives_the_threads_that_the_jvm_has(looks, jdk, form):
    look = looks(jdk)["hung"]
    result, found = threads(look.files[form])
    assert result.status == (3 if form == "threadinfo" else 0), result.stderr
    assert "cut short" not in result.stderr and "thread dumps" not in result.stderr
    ours = {thread["id"]: thread for thread in found}
    compared = 0
    for theirs in look.truth:
        is_carrier = theirs["name"].startswith("ForkJoinPool")
        # The JDK's own dumps are written by the attach listener, which shows itself at that work.
        if theirs["name"] == "Attach Listener":
            continue
        # OpenJ9 leaves a carrier out, or shows it under its virtual thread's id.
        if not theirs["steady"] or is_carrier and jdk == "openj9":
            continue
        # OpenJ9's dumps may tell that its own threads wait, while Java calls them runnable.
        if jdk == "openj9" and not theirs["frames"]:
            continue
        if theirs["virtual"] and form not in ALL_THREADS:
            continue
        # JDK 8's own account has the frames of lambdas' classes, which count as hidden in a dump.
        frames = [frame for frame in frames_of(theirs) if "$$Lambda" not in frame[0]]
        thread = ours[theirs["id"]]
        name = theirs["name"].replace("\n", "\\n") if form == "export text" else theirs["name"]
        assert (thread["name"], thread["virtual"]) == (name, theirs["virtual"])
        assert thread["state"] == (theirs["state"] if CYCLES[jdk][form] else None), name
        if thread["error"]:
            assert form == "threadinfo" and thread["frames"]
            frames = frames[: len(thread["frames"])]
        assert placed(frames_of(thread)) == placed(frames), name
        compared += 1
    assert compared >= 15


def placed(frames):
    """No format names the file of a native method."""
    return [(owner, method, line != -2 and file, line) for owner, method, file, line in frames]


@pytest.mark.parametrize("jdk", ["25", "27"])
def test_jstack_gives_a_mounted_virtual_thread_and_its_carrier(looks, jdk):
    look = looks(jdk)["hung"]
    [ours] = read(look.files["print -l"], "--json", "--stacks").ok().records("thread")
    theirs = named(look.truth, "mounted")
    assert (ours["id"], placed(frames_of(ours))) == (theirs["id"], placed(frames_of(theirs)))
    assert theirs["description"].endswith("@" + ours["carrier"]["name"])


def test_a_javacore_gives_mounted_and_unmounted_virtual_threads(looks):
    look = looks("openj9")["hung"]
    found = read(look.files["javacore"], "--json", "--stacks").ok().records("thread")
    assert sorted(thread["name"] for thread in found) == ["mounted", "unmounted"]
    for ours in found:
        assert placed(frames_of(ours)) == placed(frames_of(named(look.truth, ours["name"])))


@pytest.mark.parametrize(("jdk", "form"), WITH_LOCKS)
def test_why_finds_each_cycle_that_the_format_shows_and_warns_of_the_others(looks, jdk, form):
    look, cycles = looks(jdk)["hung"], CYCLES[jdk][form]
    names = {thread["id"]: thread["name"] for thread in look.truth}
    result = read(look.files[form], "why", "--json", "--fail-on", "hung")
    assert result.status == 4, result.stderr
    found = [tuple(sorted(map(names.get, it["threads"]))) for it in result.records("finding")]
    assert sorted(found) == sorted(cycles)
    gaps = "\n".join(it["message"] for it in result.records("warning") if it["partial"])
    assert LOCKS in cycles or re.search("java.util.concurrent|which lock", gaps)
    assert CLASSES in cycles or re.search("class's initialiser", gaps)
    has_all = form in ALL_THREADS or form == "javacore" or jdk == "8"
    assert has_all != ("leaves out the unmounted ones" in gaps)


@pytest.mark.parametrize(("jdk", "form"), WITH_LOCKS)
def test_a_healthy_program_has_no_finding_and_its_lock_has_its_owner(looks, jdk, form):
    look = looks(jdk)["healthy"]
    result = read(look.files[form], "why", "--json", "--fail-on", "hung")
    assert not result.records("finding") and result.records("verdict")
    # ThreadInfo cuts stacks, and JDK 21 may have virtual threads that nothing in a jstack hints at.
    is_partial = form == "threadinfo" or jdk in ("21", "openj9") and form != "javacore"
    assert result.status == (3 if is_partial else 0), result.stderr
    holder, contender = (named(look.truth, name)["id"] for name in ("holder", "contender"))
    locks = read(look.files[form], "locks", "--json", "--platform").records("lock")
    [lock] = [it for it in locks if it["kind"] == "monitor"]
    assert (lock["owners"], lock["waiters"]) == ([holder], [contender])
    assert bool(lock["address"]) != bool(lock.get("identity_hash"))


@pytest.mark.parametrize(
    ("jdk", "hang", "form", "warning"),
    [
        ("8", "classes", "jstack", "class's initialiser"),
        ("25", "classes", "json", "class's initialiser"),
        ("25", "locks", "json", "names no owner"),
        ("25", "join", "print -l", "who must wake"),
    ],
)
def test_a_hang_that_a_format_cannot_show_gives_no_all_clear(jdk, hang, form, warning, tmp_path):
    with Jvm(jdk, "Dumped") as jvm:
        jvm.ask(hang)
        jvm.truth()
        (tmp_path / "dump").write_bytes(take(jvm, form))
    result = read(tmp_path / "dump", "why", "--fail-on", "hung")
    assert result.status == 3 and warning in result.stderr


@pytest.mark.parametrize("export", ["json", "text"])
def test_an_export_of_a_dump_opens_and_lacks_what_that_dump_lacked(looks, export, tmp_path):
    source, copy = looks("25")["hung"].files["jstack"], tmp_path / "copy"
    read(source, "export", "--format", export, "--output", copy).ok()
    assert len(threads(copy)[1]) == len(threads(source)[1])
    assert "leaves out the unmounted ones" in read(copy, "why").stderr
    cut = tmp_path / "cut"
    cut.write_bytes(source.read_bytes().split(b"JNI global")[0])
    assert read(cut, "export", "--format", export, "--output", copy).status == 3
    again = read(copy, "--platform")
    assert again.status == 3 and "cut short" in again.stderr


@pytest.mark.parametrize(
    ("jdk", "words"),
    [("8", "jstack -F"), pytest.param("temurin25", "jhsdb jstack --pid", marks=pytest.mark.full)],
)
def test_a_forced_dump_gives_each_threads_methods_and_lines(jdk, words, tmp_path):
    tool, *options = words.split()
    with Jvm(jdk, "Dumped") as jvm:
        jvm.ask("hang")
        truth = jvm.truth()
        dump = subprocess.check_output([jvm.jdk.tool(tool), *options, str(jvm.pid)])
    (tmp_path / "dump").write_bytes(dump)

    def places(thread):
        # JDK 8's own account has the frames of lambdas' classes, under other names.
        frames = [it for it in thread["frames"] if "$$Lambda" not in it["class"]]
        return [(it["class"], it["method"], it["line"]) for it in frames]

    result, found = threads(tmp_path / "dump")
    assert result.status == 0, result.stderr
    for name in (*MONITORS, *LOCKS):
        assert places(named(truth, name)) in map(places, found)


def test_threads_that_a_dump_counts_and_does_not_list_are_reported(tmp_path):
    with Jvm("25", "Dumped", "-Djdk.trackAllThreads=false") as jvm:
        jvm.ask("virtual")
        (tmp_path / "dump").write_bytes(take(jvm, "json"))
    result = read(tmp_path / "dump")
    assert result.status == 3 and "counts 2 threads that it doesn't list" in result.stderr


def logged(text, prefix):
    return "".join(prefix(number) + line for number, line in enumerate(text.splitlines(True)))


PREFIXES = {
    "none": lambda number: "",
    "wrapper": lambda number: "INFO   | jvm 1    | 2026/01/02 03:04:05 | ",
    "container": lambda number: f"2026-01-02T03:04:05.{number}Z stdout F ",
    "indented": lambda number: "    ",
}


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("form", ["sigquit", "visualvm"])
def test_a_log_gives_its_last_dump_or_the_one_asked_for(looks, form, prefix, tmp_path):
    first, last = (looks("25")[stage].files[form] for stage in ("healthy", "hung"))
    noise = 'GET "/" 200\njava.lang.Error: oops\n\tat a.B.c(B.java:1)\n'
    log = tmp_path / "out.log"
    text = f"started\n{first.read_text()}{noise}{last.read_text()}"
    log.write_text(logged(text + "stopped\n", PREFIXES[prefix]))
    result, found = threads(log)
    assert result.ok() and found == threads(last)[1]
    assert "has 2 thread dumps, and this is the last" in result.stderr
    assert threads(log, "--nth", 1)[1] == threads(first)[1]
    assert_refused(read(log, "--nth", 3), 1, "only 2 thread dumps")


@pytest.mark.parametrize("form", ["plain", "json"])
def test_appended_dumps_of_the_jdks_own_are_told_apart(looks, form, tmp_path):
    first, last = (looks("27")[stage].files[form] for stage in ("healthy", "hung"))
    (tmp_path / "both").write_bytes(first.read_bytes() + last.read_bytes())
    result, found = threads(tmp_path / "both")
    assert found == threads(last)[1] and "has 2 thread dumps" in result.stderr
    assert threads(tmp_path / "both", "--nth", 1)[1] == threads(first)[1]


@pytest.mark.parametrize("form", ["print -l", "visualvm", "plain"])
def test_a_text_dump_reads_the_same_however_it_was_saved(looks, form, tmp_path):
    original, path = looks("25")["hung"].files[form], tmp_path / "saved"
    whole, expected = original.read_bytes(), threads(original)[0].ok().records("thread")
    windows = whole.replace(b"\n", b"\r\n")
    for saved in [
        windows,
        windows.decode().encode("utf-16"),
        whole.rstrip(),
        whole.replace(b"\t", b"        "),
        bytes(10_000) + whole,
        *(packer.compress(whole) for packer in (gzip, bz2, lzma)),
    ]:
        path.write_bytes(saved)
        assert threads(path)[0].ok().records("thread") == expected, saved[:40]
    with original.open("rb") as file:
        assert threads("-", stdin=file)[1] == expected


@pytest.mark.parametrize(
    ("jdk", "form", "count"),
    [
        *(("25", form, 8) for form in ("print -l", "visualvm", "plain", "json")),
        ("openj9", "javacore", 8),
        *(pytest.param(jdk, form, 100, marks=FULL) for jdk, form in FORMATS),
    ],
)
def test_a_dump_that_is_cut_anywhere_gives_what_it_has_and_says_so(
    looks, jdk, form, count, tmp_path
):
    original, path = looks(jdk)["hung"].files[form], tmp_path / "cut"
    whole = original.read_bytes()
    complete = {thread["id"]: thread for thread in threads(original)[1]}
    # JDK 8 lists the newest thread first.
    first = whole.index(b"holder", max(0, whole.find(b"1XMTHDINFO")))
    start, end = sorted([first, whole.rindex(b'-1"', 0, last_thread(whole))])
    for length in random.Random(1).sample(range(start, end), count):
        cut = whole[:length]
        # These formats have no end mark, so a dump that is cut between two threads looks whole.
        if re.search(rb"(\n\n|(run|main)\(.*\)\n?|- None\n?|\.\.\.\n?|\)\n|@\w+\n)\Z", cut):
            continue
        path.write_bytes(cut)
        result, found = threads(path)
        assert result.status == 3 and "cut short" in result.stderr, cut[-200:]
        for thread in found:
            frames = frames_of(complete.get(thread["id"], thread))
            shown = len(thread["frames"]) if thread["error"] else None
            assert frames_of(thread) == frames[:shown], cut[-200:]


def last_thread(dump):
    """Where the list of threads ends, before any report that names them again."""
    found = re.search(rb"JNI global ref|1XMTHDSUMMARY", dump)
    return found.start() if found else len(dump)


def test_a_compressed_dump_that_is_cut_gives_what_it_has(looks, tmp_path):
    packed = gzip.compress(looks("25")["hung"].files["print -l"].read_bytes())
    (tmp_path / "cut.gz").write_bytes(packed[: len(packed) // 2])
    result, found = threads(tmp_path / "cut.gz")
    assert result.status == 3 and "cut short" in result.stderr and named(found, "main")


def test_what_is_no_dump_or_too_large_is_refused_with_its_cause(tmp_path):
    path = tmp_path / "file"
    for content, cause in [
        (b"INFO started\n" * 1000, "no thread dump"),
        (b"PK\3\4rest", "zip archive"),
        (b"JAVA PROFILE 1.0.2\0", "heap dump"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\r", "binary data"),
        (b'{"log":"Full thread dump OpenJDK (25):\\n"}\n', "unwrapped"),
        (b'x\n"main" id=1 idx=0x4 alive\n    at a.B.c(B.java:1)\n', "header on line 2"),
    ]:
        path.write_bytes(content)
        assert_refused(read(path), 1, str(path), cause)
    with path.open("wb") as sparse:
        sparse.truncate(17 << 30)
    assert_refused(read(path), 1, "limit of 16")
    path.unlink()
