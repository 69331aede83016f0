"""`vthreads export`, against jcmd's own dumps and through readers that others wrote."""

import json
import re
import resource
import signal
import subprocess
from collections import Counter

import pytest

import exhibits as program
from exhibits import (
    ESCAPE_NAME,
    JDKS,
    NEWEST,
    SCRIPT_NAME,
    assert_inert,
    assert_refused,
)
from harness import ROOT, SHELL, jdk, jweft, named, require

FORMATS = ["json", "text", "folded", "pprof", "hprof", "html"]
# The first two write the JDK's dumps, the third starts after that, and the last wakes on a timer.
UNSTEADY = ["Attach Listener", "fixture-control", ESCAPE_NAME, "Common-Cleaner"]
TIME = r"\d{4}-\d\d-\d\dT[\d:.]+Z"


def export(exhibit, folder, form, options=""):
    path = folder / f"threads.{form}"
    exhibit.run(f"vthreads export --format {form} --output {path} {options}").ok()
    return path


def is_steady(name):
    # An idle carrier ends after a while.
    return name not in UNSTEADY and "-worker-" not in name


def json_dump(text):
    """The heading, the containers and the steady threads of a JSON dump, without times."""
    dump = json.loads(re.sub(TIME, "TIME", text))["threadDump"]
    containers, threads = {}, {}
    for container in dump.pop("threadContainers"):
        members = container.pop("threads")
        assert int(container.pop("threadCount")) == len(members)
        containers[container["container"]] = container
        for thread in members:
            if is_steady(thread["name"]):
                threads[thread["tid"]] = (container["container"], list(thread.items()))
    return dump, containers, threads


def text_dump(text):
    heading, *threads = re.sub(TIME, "TIME", text).removesuffix("\n\n").split("\n\n")
    names = (re.match(r'#\d+ "(.*)"', thread)[1] for thread in threads)
    pairs = zip(names, threads, strict=True)
    return heading, sorted(text for name, text in pairs if is_steady(name) and "forged" not in name)


def as_the_jvm_would(text, jdk):
    """OpenJ9 leaves a loader's name out of these frames, where jweft gives it."""
    return text.replace("plugins//", "") if jdk == "openj9" else text


def started(truth):
    return [t for t in truth if t["virtual"] and t["state"] not in ("NEW", "TERMINATED")]


@pytest.mark.parametrize("jdk", [*JDKS, *NEWEST])
def test_json_is_what_jcmd_writes(exhibits, jdk, tmp_path):
    exhibit = exhibits(jdk).with_dumps()
    ours = json_dump(as_the_jvm_would(export(exhibit, tmp_path, "json").read_text(), jdk))
    theirs = json_dump(exhibit.json_dump.read_text())
    assert len(theirs[1]) >= 6 and len(theirs[2]) >= 80
    for part in range(3):
        assert ours[part] == theirs[part]


@pytest.mark.parametrize("jdk", [*JDKS, *NEWEST])
def test_text_is_what_jcmd_writes(exhibits, jdk, tmp_path):
    exhibit = exhibits(jdk).with_dumps()
    ours = text_dump(as_the_jvm_would(export(exhibit, tmp_path, "text").read_text(), jdk))
    assert ours == text_dump(exhibit.text_dump.read_text())


def test_a_live_export_is_what_jcmd_writes_but_whole():
    with program.start("25", "-XX:MaxJavaStackTraceDepth=1024") as jvm:
        jvm.jcmd("Thread.dump_to_file", "-format=json", jvm.directory / "dump")
        jvm.settle()
        texts = [
            (jvm.directory / "dump").read_text(),
            SHELL.run(jvm, "vthreads export --format json").ok().stdout,
        ]
        read_back = jweft("vthreads", "--all", "--dump", jvm.directory / "dump")
    assert read_back.status == 3
    assert '"deep" is incomplete: the dump stops at 1,024 frames' in read_back.stderr

    def threads(text):
        containers = json.loads(re.sub(TIME, "", text))["threadDump"]["threadContainers"]
        found = {thread["tid"]: thread for each in containers for thread in each["threads"]}
        carrier = named(found.values(), "pinned-holder")["carrier"]
        return [found[id] for id in sorted(found) if id == carrier or is_steady(found[id]["name"])]

    theirs, ours = map(threads, texts)
    deep = named(ours, "deep")["stack"]
    assert len(deep) > 1500
    del deep[1024:]
    assert ours == theirs


@pytest.mark.parametrize("jdk", JDKS)
def test_hostile_names_stay_text(exhibits, jdk, tmp_path):
    exhibit = exhibits(jdk)
    texts = {
        form: export(exhibit, tmp_path, form).read_bytes().decode()
        for form in ("json", "text", "folded", "html")
    }
    for text in texts.values():
        assert_inert(text)
    containers = json.loads(texts["json"])["threadDump"]["threadContainers"]
    threads = [thread for container in containers for thread in container["threads"]]
    assert named(threads, SCRIPT_NAME)
    assert any(".\x1bc31m\r\nred 99(" in frame for frame in named(threads, ESCAPE_NAME)["stack"])
    assert len(re.findall(r'(?m)^#\d+ "', texts["text"])) == len(threads)


def plain(name):
    """A name with its control characters written as Java's escapes."""
    name = name.replace("\n", r"\n").replace("\r", r"\r")
    return re.sub("[\0-\x1f]", lambda found: f"\\u{ord(found[0]):04x}", name)


def methods(thread):
    return tuple(plain(f"{frame['class']}.{frame['method']}") for frame in thread["frames"])


@pytest.mark.parametrize("jdk", JDKS)
def test_folded_counts_each_stack_of_the_jvm(exhibits, jdk, tmp_path):
    exhibit = exhibits(jdk)

    def weights(options):
        lines = export(exhibit, tmp_path, "folded", options).read_text().splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines)
        return {tuple(reversed(stack.split(";"))): int(weight) for stack, weight in pairs}

    assert weights("") == Counter(map(methods, started(exhibit.core.truth())))
    sizes = Counter()
    for thread in started(exhibit.run("vthreads --json").records("thread")):
        sizes[methods(thread)] += thread["stack_bytes"]
    assert weights("--weight bytes") == +sizes


@pytest.mark.parametrize("jdk", JDKS)
def test_go_reads_the_profile(exhibits, jdk, tmp_path):
    exhibit = exhibits(jdk)

    def pprof(*words):
        command = [require("go"), "tool", "pprof", *words, profile]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    profile = export(exhibit, tmp_path, "pprof")
    found = Counter()
    for sample in re.split(r"(?m)^-+\+-+\n", pprof("-traces", "-lines"))[1:-1]:
        label, *rows = sample.splitlines()
        found[(label.split()[-1], *(row[13:] for row in rows))] += int(rows[0][:13])

    def row(frame):
        line = f":{frame['line']}" if frame["line"] > 0 else ""
        return plain(f"{frame['class']}.{frame['method']} {frame['file'] or ''}{line}").strip()

    threads = started(exhibit.core.truth())
    assert found == Counter((t["state"], *map(row, t["frames"])) for t in threads)

    profile = export(exhibit, tmp_path, "pprof", "--weight bytes")
    listed = started(exhibit.run("vthreads --json").records("thread"))
    assert f"of {sum(t['stack_bytes'] for t in listed)}B total" in pprof("-top", "-unit=B")


def jhat(path):
    """What jhat's parser finds in a heap dump, and the rest of what it prints."""
    old = jdk("8")
    tools = next(old.home.glob("lib/tools.jar"))
    command = [old.tool("jjs"), "-J-XX:TieredStopAtLevel=1", "-cp", tools]
    command += [ROOT / "tests/readers/jhat.js", "--", path]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr
    *said, found = done.stdout.strip().split("\n")
    return json.loads(found), "\n".join(said)


@pytest.mark.parametrize("jdk", [*JDKS, *NEWEST])
def test_jhat_reads_the_heap_dump(exhibits, jdk, tmp_path):
    assert_heap_dump_is_true(exhibits(jdk), tmp_path)


@pytest.mark.full
@pytest.mark.parametrize(
    ("jdk", "flags"),
    [
        ("21", "-XX:+UseSerialGC -XX:-UseCompressedOops"),
        ("21", "-XX:+UseShenandoahGC"),
        ("25", "-XX:+UseZGC"),
        ("25", "-XX:+UseParallelGC -XX:+UseCompactObjectHeaders"),
        ("27", "-XX:+UseZGC"),
        ("27", "-XX:+UseParallelGC"),
        ("28", "-XX:+UseShenandoahGC"),
        ("openj9", "-Xgcpolicy:balanced"),
        ("openj9", "-Xcompactgc"),
    ],
)
def test_jhat_reads_the_heap_of_each_collector(jdk, flags, tmp_path):
    with program.start(jdk, *flags.split()) as jvm:
        jvm.ask("gc")
        assert_heap_dump_is_true(program.Exhibit(jvm.kernel_core()), tmp_path)


def assert_heap_dump_is_true(exhibit, tmp_path):
    path = export(exhibit, tmp_path, "hprof")
    assert path.stat().st_mode & 0o077 == 0
    heap, said = jhat(path)
    assert "WARNING" not in said, said[:2000]

    # Each trace has the JVM's own frames in order, among the hidden ones.
    for thread in exhibit.core.truth():
        if thread["steady"] and thread["frames"]:
            trace = iter(heap["threads"][str(thread["id"])])
            lines = {-2: "(native method)", -1: "(unknown)"}
            for frame in thread["frames"]:
                wanted = [frame["method"], lines.get(frame["line"], str(frame["line"]))]
                assert any([method, line] == wanted for _, method, _, line in trace), thread["name"]
    carrier = exhibit.stack("pinned-holder")["carrier"]["id"]
    assert "Exhibits" not in {frame[0] for frame in heap["threads"][str(carrier)]}

    assert "java.lang.Thread" in heap["sticky"] and "Exhibits" not in heap["sticky"]

    def roots(kind):
        return {
            (int(root["thread"]), heap["threads"][root["thread"]][root["frame"]][1], root["jni"])
            for root in heap["locals"]
            if root["class"] == kind
        }

    holders = ["holder", "pinned-holder", "platform-holder"]
    assert roots("Exhibits$Order") == {(exhibit.id(name), "hold", False) for name in holders}
    assert roots("Exhibits$Receipt") == {(exhibit.id("pinned-holder"), "throughNative", True)}

    address = exhibit.local("holder", "order")["value"]["address"]
    order = heap["orders"][address]
    assert (len(heap["orders"]), heap["made"]) == (6, "2")
    assert heap["orders"][order["next"]]["next"] == order["mixed"][2] == address
    expected = {
        "serial": "-1234567890123",
        "paid": "true",
        "flags": "0xfe",
        "grade": "é",
        "shelf": "-300",
        "quantity": "42",
        "weight": "0.1",
        "price": "19.99",
        "codes": [1, -2, 3],
        "large": [200_000, 77],
        "nothing": "<null>",
    }
    assert {name: order[name] for name in expected} == expected


@pytest.mark.parametrize("form", FORMATS)
def test_a_full_disk_leaves_the_old_file_and_nothing_else(exhibits, form, tmp_path):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    path = tmp_path / "threads"
    words = ["vthreads", "export", "--format", form, "--core", exhibits("21").core.path]
    jweft(*words, "-o", path).ok()
    room = path.stat().st_size // 2
    path.write_text("the last export")
    assert_refused(jweft(*words, "-o", path, preexec_fn=small_disk), 1, "File too large")
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "the last export")]


def test_an_export_that_cannot_start_leaves_no_file(exhibits, tmp_path):
    core, path = exhibits("21").core.path, tmp_path / "threads"
    for status, cause, words in [
        (1, "absent", ["json", "-o", path, "--core", tmp_path / "absent"]),
        (1, "cannot write", ["json", "-o", path / "below", "--core", core]),
        (1, "cannot write", ["json", "-o", tmp_path, "--core", core]),
        (2, "being read", ["json", "-o", core, "--core", core]),
        (2, "binary", ["hprof", "--core", core]),
        (2, "--weight", ["json", "--weight", "bytes", "-o", path, "--core", core]),
    ]:
        assert_refused(jweft("vthreads", "export", "--format", *words), status, cause)
    assert not list(tmp_path.iterdir())
