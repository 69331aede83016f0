"""`export --format core`: the same answers from far fewer bytes."""

import functools
import gzip
import json
import re
import resource
import shlex
import stat
import struct

import pytest

import test_incidents
from checkout import place, start
from harness import DEBUGGERS, LLDB, SHELL, Core, Jvm, jweft, named
from planting import planted
from test_crashes import crash, flags_for

full = pytest.mark.full
QUESTIONS = [
    "vthreads --all --platform --stacks --hidden",
    "vthreads --all --platform --verbose",
    "vthreads --limit 3 --state waiting",
    "vthreads --group --platform",
    "vthreads why",
    "vthreads locks",
    "vthreads tree",
    "nmt-stacks",
    "vthreads export --format text",
    "vthreads export --format folded --weight bytes",
]


def export(target, path, options=""):
    SHELL.run(target, f"vthreads export --format core {options} -o {shlex.quote(str(path))}").ok()
    return Core(path, target.jdk, [])


def own_segment(core):
    """Where the last segment starts."""
    (count,) = struct.unpack_from("<H", core, 56)
    return struct.unpack_from("<Q", core, 64 + 56 * (count - 1) + 8)[0]


def nowhere(tmp_path):
    """Options that hide this machine's copy of the JDK."""
    (tmp_path / "empty").mkdir(exist_ok=True)
    return f"--jdk {tmp_path / 'empty'}"


def answer(target, question):
    if "export" in question:
        result = SHELL.run(target, question)
        # The text begins with the time.
        return result.status, result.stdout.partition("\n\n")[2] or result.stdout
    result = SHELL.run(target, f"{question} --json")
    return result.status, [it for it in result.records() if it.get("partial", True)]


def functions(target, question):
    """Stacks without the lines, inlined calls and spellings that only a library's files can add."""
    result = SHELL.run(target, f"{question} --json")
    frames = [frame for it in result.records("thread") for frame in it["frames"]]
    known = {it["pc"]: bool(it["symbol"]) for it in frames if it["kind"] == "native"}
    return result.status, known, [it for it in frames if it["kind"] != "native"]


def assert_same_answers(whole, tmp_path, options=""):
    small, hide = export(whole, tmp_path / "small core", options), nowhere(tmp_path)
    for question in QUESTIONS:
        question = f"{question} {options if question.startswith('vthreads --') else ''}"
        assert answer(small, f"{question} {hide}") == answer(whole, question), question
    threads = SHELL.run(whole, "vthreads --platform --json").records("thread")
    assert len(threads) > 5
    for thread in {json.dumps(it["frames"]): it for it in threads}.values():
        question = f"cstack {thread['address']} --native --hidden"
        assert answer(small, question) == answer(whole, question), thread["name"]
        assert functions(small, f"{question} {hide}") == functions(whole, question), thread["name"]
    return small


@pytest.mark.parametrize(
    ("vm", "flags"),
    [
        ("25", ["-XX:+UseZGC"]),
        ("openj9", []),
        pytest.param("8", [], marks=full),
        pytest.param("17", [], marks=full),
        pytest.param("21", ["-Djdk.trackAllThreads=false"], marks=full),
        pytest.param("21", ["-XX:+UseShenandoahGC"], marks=full),
        pytest.param("25", ["-XX:+UseParallelGC", "-XX:+UseCompactObjectHeaders"], marks=full),
        pytest.param("27", [], marks=full),
    ],
    ids=str,
)
def test_it_answers_as_the_full_core_does_without_the_jdk(vm, flags, tmp_path):
    with Jvm.shapes(vm, *flags) as jvm:
        whole = jvm.gcore() if "-XX:+UseZGC" in flags else jvm.kernel_core()
        small = assert_same_answers(whole, tmp_path)
        assert small.path.stat().st_size * 20 < whole.path.stat().st_size


@pytest.mark.parametrize(
    "scene",
    [
        pytest.param(it, marks=[] if index % 8 == 0 else [full])
        for index, it in enumerate(test_incidents.ANSWERS)
    ],
)
def test_it_gives_the_same_verdict_on_an_incident(scene, tmp_path):
    with Jvm("25", "Incidents", args=[scene]) as jvm:
        whole = jvm.kernel_core()
        small = export(whole, tmp_path / "core")
        for question in "why", "vthreads locks", "vthreads --platform":
            assert answer(small, f"{question} {nowhere(tmp_path)}") == answer(whole, question)


@pytest.fixture(scope="module", params=["25", "openj9"])
def service(request, tmp_path_factory):
    """A live JVM that is full of secrets, and a small core of it."""
    flags, env = ["-Dpassword=SECRET-property"], {"PASSWORD": "SECRET-environment"}
    with Jvm(request.param, "Customers", *flags, args=[40, 4], env=env) as jvm:
        jvm.truth()
        yield jvm, export(jvm, tmp_path_factory.mktemp("small") / "core")


def test_it_holds_none_of_the_data_around_the_threads(service):
    jvm, small = service
    clerk = named(jvm.truth(), "clerk-7")
    assert "SECRET-local" in SHELL.run(jvm, f"cstack --id {clerk['id']} --slots").stdout
    held = small.path.read_bytes()
    assert not re.findall(rb"SECRET-(?:env|prop)", held)
    # The OS stacks come before this, and may hold remnants of what their threads have copied.
    own = held[own_segment(held) :]
    assert b"clerk-7" in own and not re.findall(rb"SECRET-[a-z]*", own)
    assert stat.S_IMODE(small.path.stat().st_mode) == 0o600


def test_it_holds_nothing_that_a_stale_word_on_a_collectors_stack_points_at(tmp_path):
    with Jvm("25", "Customers", "-XX:+UseG1GC", args=[2, 1]) as jvm:
        whole = jvm.kernel_core()
        [row] = SHELL.run(whole, "jprint Customers.DATA[100] --json").ok().records("value")
        stacks = SHELL.run(whole, "nmt-stacks --json").ok().records("stack")
        collector = named(stacks, "G1 Service")
        first = int(row["value"]["address"], 16)
        stale = struct.pack("<32Q", *range(first - 1024, first + 1024, 64))
        with planted(whole, int(collector["high"], 16) - 8000, len(stale), lambda _: stale):
            small = export(whole, tmp_path / "core")
    held = small.path.read_bytes()
    assert b"SECRET" not in held[own_segment(held) :]
    kept = named(SHELL.run(small, "nmt-stacks --json").ok().records("stack"), "G1 Service")
    assert kept == collector


def test_from_a_live_jvm_it_has_the_same_threads_and_stack_memory(service, tmp_path):
    jvm, _ = service
    jvm.settle()
    small = export(jvm, tmp_path / "core")
    again = export(small, tmp_path / "again")
    for question in "vthreads --stacks", "why":
        assert answer(small, question) == answer(jvm, question) == answer(again, question)
    clerks = [
        [it for it in SHELL.run(target, "nmt-stacks --json").records() if "clerk-" in str(it)]
        for target in (jvm, small)
    ]
    assert clerks[0] == clerks[1] and len(clerks[0]) >= 20


@pytest.mark.parametrize(
    "question",
    [
        "jprint Customers.DATA",
        "jlocals --id {id} --frame {frame}",
        "vthreads --context --id {id}",
        "vthreads check",
        "vthreads search {address}",
        "vthreads export --format hprof -o {folder}/heap",
    ],
)
def test_a_question_that_it_cannot_answer_says_why(service, question, tmp_path):
    jvm, small = service
    thread, frame = place(jvm, "clerk-7", "serve")
    address = named(SHELL.run(small, "vthreads --json").records("thread"), "clerk-7")["address"]
    words = question.format(id=thread, frame=frame, address=address, folder=tmp_path)
    result = SHELL.run(small, words)
    assert result.status in (1, 3) and "this is a small core" in result.stderr, result
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("debugger", DEBUGGERS, ids=str)
def test_a_debugger_opens_it(service, debugger):
    _, small = service
    threads = SHELL.run(small, "vthreads --platform --json").records("thread")
    select = debugger.select(named(threads, "clerk-8")["os_tid"])
    listing, _, trace = debugger.session(small, ["vthreads --stacks", select, "bt"])
    assert listing.stdout == SHELL.run(small, "vthreads --stacks").stdout
    assert "pthread_cond_" in trace.stdout
    assert debugger == LLDB or "Customers.serve" in trace.stdout


@pytest.mark.parametrize("vm", ["25", "openj9"])
def test_a_crash_is_explained_as_from_its_full_core(vm, tmp_path):
    with start(vm, *flags_for(vm)) as jvm:
        whole, _ = crash(jvm, "crash")
        small = export(whole, tmp_path / "core")
        assert answer(small, "jcrash") == answer(whole, "jcrash") != (1, [])
        assert SHELL.run(small, f"why --fail-on hung {nowhere(tmp_path)}").status == 4


def test_a_compressed_one_opens_and_a_cut_or_newer_one_is_refused(service, tmp_path):
    _, small = service
    whole, path = small.path.read_bytes(), tmp_path / "core"
    own = own_segment(whole)
    assert whole[own : own + 8] == struct.pack("<Q", 1)
    path.write_bytes(gzip.compress(whole, 1))
    assert jweft("why", "--core", path).stdout == SHELL.run(small, "why").stdout != ""
    for damaged, cause in [
        (whole[:-1], "a small core that is cut short"),
        (whole[:own] + b"\2" + whole[own + 1 :], "of format 2, and this jweft reads up to 1"),
        (whole[: own + 16] + b"\xff" * 8 + whole[own + 24 :], "a small core that is damaged"),
    ]:
        path.write_bytes(damaged)
        result = jweft("why", "--core", path)
        assert result.status == 1 and cause in result.stderr


def test_a_failed_export_leaves_nothing_and_the_jvm_runs_on(service, tmp_path):
    jvm, _ = service
    words = ["vthreads", "export", "--format", "core", "--pid", jvm.pid, "-o", tmp_path / "core"]
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100_000, 100_000))
    assert jweft(*words, preexec_fn=limit).status != 0
    assert jweft(*words, "--name", "clerk").status == 2
    assert not list(tmp_path.iterdir()) and jvm.truth()
