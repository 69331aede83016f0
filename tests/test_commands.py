"""The words, records and exit statuses of `vthreads` and `cstack`."""

import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from exhibits import ESCAPE_NAME, JDKS, assert_inert, assert_refused
from harness import GDB, LLDB, SHELL, Jvm, frames_of, jdks, jweft, jweft_command, named

on_each_jdk = pytest.mark.parametrize("jdk", JDKS)
on_one_jdk = pytest.mark.parametrize("jdk", JDKS[:1])
WORKERS = {f"worker-{n}" for n in range(60)}
LISTED = r"(?m)^cstack (0x[0-9a-f]+) +(\w+) +#(\d+)"


def names(exhibit, options):
    records = exhibit.run(f"vthreads --json {options}").ok().records("thread")
    return {record["name"] for record in records}


def pinned(jdk):
    monitors = {"monitor-owner", "monitor-blocked", "monitor-wait"}
    return {"pinned-holder"} | (set() if jdks.jdk(jdk).feature >= 24 else monitors)


@on_each_jdk
def test_the_list_counts_all_and_shows_fifty_mounted_first(exhibits, jdk):
    exhibit = exhibits(jdk)
    truth = [t for t in exhibit.core.truth() if t["virtual"] and t["state"] != "TERMINATED"]
    text = exhibit.run("vthreads --scan").ok().stdout
    heading, states = text.split("\n")[:2]
    assert heading.startswith(f"{len(truth)} virtual threads")
    counts = Counter(thread["state"] for thread in truth)
    assert {state: int(n) for n, state in re.findall(r"(\d+) ([A-Z_]+)", states)} == counts
    assert f"{len(pinned(jdk))} mounted, {len(pinned(jdk))} pinned" in states
    assert f"{len(truth) - 50} more threads not shown" in text

    rows = re.findall(LISTED, text)
    assert len(rows) == 50
    assert {int(id) for *_, id in rows[: len(pinned(jdk))]} == set(map(exhibit.id, pinned(jdk)))
    assert re.search(r'"worker-0" +Exhibits.serve\(.*\) calls LinkedBlockingQueue.take ', text)
    assert re.search(r'"worker-0" .*\[waits for an element of queue 0x.*\]\n', text)
    address, state, id = rows[-1]
    assert re.match(f"virtual thread #{id} .* {state}", exhibit.run(f"cstack {address}").stdout)

    for options, count in [("--all", len(truth)), ("--limit 3", 3)]:
        text = exhibit.run(f"vthreads --scan {options}").stdout
        assert len(re.findall(LISTED, text)) == count
        assert ("not shown" in text) == (count == 3)
    assert len(exhibit.run("vthreads --scan --json").records("thread")) == len(truth)


@on_each_jdk
def test_each_filter_picks_its_threads(exhibits, jdk):
    exhibit = exhibits(jdk)
    for options, expected in {
        "--name holder": {"holder", "pinned-holder"},
        "--name holder --platform": {"holder", "pinned-holder", "platform-holder"},
        r"--frame 'Queue\.take$'": WORKERS,
        r"--frame '\.hold$' --frame throughNative": {"pinned-holder"},
        r"--frame '\.hold$' --without throughNative": {"holder"},
        "--frame 'Exhibits.throughNative(Native Method)'": {"pinned-holder"},
        "--frame 'ConditionObject.await' --frame 'Synchronizer$Condition' --name worker": WORKERS,
        "--state blocked": {"monitor-blocked"},
        "--state BLOCKED --name 'holder|^monitor' --platform": {"monitor-blocked"},
        "--state timed-waiting,blocked --name ^mon": {"monitor-owner", "monitor-blocked"},
        "--state PARKED --name holder": {"holder"},
        "--state YIELDED": set(),
        f"--id {exhibit.id('left')} --id '#{exhibit.id('right')}'": {"left", "right"},
        "--mounted": pinned(jdk),
        "--pinned": pinned(jdk),
        "--name ^ended": set(),
        "--name ^ended --terminated": {"ended"},
        "--state NEW": {"unstarted"},
        r"--frame 'Continuation\.enter'": set(),
        r"--frame 'Continuation\.enter' --hidden --name ^left": {"left"},
    }.items():
        assert names(exhibit, options) == expected, options


@on_each_jdk
def test_filters_apply_to_every_form(exhibits, jdk):
    exhibit = exhibits(jdk)

    def run(form, options="--name '^(left|right|holder)$' --without Reentrant --state WAITING"):
        return exhibit.run(f"vthreads {form} {options}").ok()

    assert [group["sample_ids"] for group in run("--group --json").records("group")] == [
        [exhibit.id("holder")]
    ]
    assert len(re.findall(LISTED, run("--stacks").stdout)) == 1
    assert run("--format ddr").stdout.count("\n") == 1
    assert run("check --json").records("summary")[0]["threads"] == 1
    assert [m["name"] for m in run("search 0x7e5700001234 --json").records("match")] == ["holder"]
    assert run("export --format folded").stdout.count("\n") == 1
    assert run("export --format text").stdout.count('" virtual') == 1
    assert run("export --format json").stdout.count('"tid"') == 1
    for form, sign in [("why", "ReentrantLock"), ("locks", "ReentrantLock"), ("tree", "executor")]:
        assert sign in run(form, "").stdout
        assert sign not in run(form).stdout


@on_each_jdk
def test_stacks_and_groups_print_the_frames_of_the_jvm(exhibits, jdk):
    exhibit = exhibits(jdk)
    frames = frames_of(named(exhibit.core.truth(), "worker-7"))
    expected = [f"    at {cls}.{method}({file}:{line})" for cls, method, file, line in frames]
    assert exhibit.run("vthreads --stacks --name worker-7").stdout.splitlines()[4:] == expected
    text = exhibit.run("vthreads --group").stdout
    title, waits, *lines = text.split("\n\n")[1].split("\n")
    assert waits.startswith("  60 wait for an element of queue 0x")
    assert title.startswith("60 threads WAITING") and lines == expected
    assert "1 thread WAITING, 1 pinned (native call)" in text
    assert "1,499 more frames" in text


@on_each_jdk
def test_hidden_adds_frames_and_marks_them(exhibits, jdk):
    exhibit = exhibits(jdk)
    usual, whole = (exhibit.stack("holder", options)["frames"] for options in ("", "--hidden"))
    assert frames_of({"frames": usual}) == frames_of(named(exhibit.core.truth(), "holder"))
    assert [frame for frame in whole if not frame["hidden"]] == usual != whole
    [listed] = exhibit.run("vthreads --json --hidden --name ^holder").records("thread")
    assert listed["frames"] == whole


@on_each_jdk
def test_records_have_the_promised_fields(exhibits, jdk):
    exhibit = exhibits(jdk)
    threads = exhibit.run("vthreads --json --platform").ok().records("thread")
    fields = "type id name virtual state vm_state vthread continuation carrier pinned frames error"
    assert all(set(fields.split()) <= set(thread) for thread in threads)
    frame_fields = ["class", "method", "file", "line", "kind", "hidden"]
    assert all(list(frame) == frame_fields for frame in named(threads, "holder")["frames"])

    mounted, platform = named(threads, "pinned-holder"), named(threads, "platform-holder")
    assert re.fullmatch("0x[0-9a-f]+", mounted["vthread"])
    assert (platform["vthread"], platform["continuation"], platform["carrier"]) == (None,) * 3
    assert mounted["pinned"] == "native call"
    assert mounted["frames"][mounted["pinned_frame"]]["method"] == "throughNative"
    carrier = named(threads, mounted["carrier"]["name"])
    assert mounted["carrier"] == {field: carrier[field] for field in ("id", "name", "os_tid")}
    assert carrier["carries"]["id"] == mounted["id"]

    *groups, summary = exhibit.run("vthreads --json --group").ok().records()
    workers = [thread for thread in threads if thread["name"] in WORKERS]
    assert groups[0]["stack_bytes"] == sum(thread["stack_bytes"] for thread in workers) > 0
    assert set(groups[0]["sample_ids"]) <= {thread["id"] for thread in workers}
    assert [g["count"] for g in groups] == sorted((g["count"] for g in groups), reverse=True)
    assert len({(g["state"], g["stack_id"]) for g in groups}) == len(groups)
    assert sum(group["count"] for group in groups) == summary["threads"]


@on_each_jdk
def test_cstack_takes_every_kind_of_address_as_people_paste_it(exhibits, jdk):
    exhibit = exhibits(jdk)
    listing = exhibit.run("vthreads --json --verbose --platform --name holder").ok()
    for thread in listing.records("thread"):
        address = int(thread["address"], 16)
        spellings = [f"0X{address:X}", f"{address:#018x}", f"{address:x}"]
        structures = ("structure", "java_thread", "J9VMContinuation", "J9VMThread")
        structure = next(filter(None, map(thread["details"].get, structures)), None)
        # A mounted thread's details name the structure of its carrier.
        others = [thread["continuation"], None if thread["carrier"] else structure]
        assert any(others)
        for word in [*spellings, *filter(None, others)]:
            [found] = exhibit.run(f"cstack --json {word}").ok().records()
            assert (found["id"], frames_of(found)) == (thread["id"], frames_of(thread)), word


@on_each_jdk
def test_cstack_shows_the_carrier_beneath(exhibits, jdk):
    exhibit = exhibits(jdk)
    carrier = exhibit.stack("pinned-holder", "--carrier")["carrier"]
    assert frames_of(carrier) == frames_of(named(exhibit.core.truth(), carrier["name"]))
    text = exhibit.run(f"cstack --carrier --id {exhibit.id('pinned-holder')}").ok().stdout
    above, below = text.split("\n\n")
    assert "Exhibits.hold" in above and "pins the carrier: native call" in above
    assert below.startswith(f"platform thread #{carrier['id']} ") and "Exhibits" not in below
    unmounted = exhibit.run(f"cstack --carrier --id {exhibit.id('holder')}").ok()
    assert "no carrier" in unmounted.stderr


@on_each_jdk
def test_slots_read_as_declarations(exhibits, jdk):
    exhibit = exhibits(jdk)
    slot = exhibit.local("holder", "customer")
    assert (slot["kind"], slot["index"], slot["type"]) == ("local", 0, "java.lang.String")
    assert (slot["value"]["class"], slot["value"]["text"]) == ("java.lang.String", "Ada")
    text = exhibit.run(f"cstack --slots --id {exhibit.id('holder')}").ok().stdout
    assert f'local 0: java.lang.String customer = {slot["value"]["address"]} "Ada"' in text
    assert f"local 3: long pointer = {0x7E5700001234}" in text


@on_each_jdk
def test_ddr_lines_have_addresses_that_cstack_takes(exhibits, jdk):
    exhibit = exhibits(jdk)
    line = exhibit.run("vthreads --format ddr --name ^holder").ok().stdout
    found = re.fullmatch(
        r"!continuationstack (0x[0-9a-f]{16}) !j9vmcontinuation \1 !j9object (0x[0-9A-F]{16})"
        r" \(Continuation\) !j9object (0x[0-9A-F]{16}) \(VThread\) - holder\n",
        line,
    )
    addresses = [address for address in found.groups() if int(address, 16)]
    assert len(addresses) == (3 if jdk == "openj9" else 2)
    for address in addresses:
        assert exhibit.run(f"cstack --json {address}").ok().records()[0]["name"] == "holder"


@on_each_jdk
def test_hostile_names_stay_text(exhibits, jdk):
    exhibit = exhibits(jdk)
    thread = exhibit.stack(ESCAPE_NAME)
    assert thread["name"] == ESCAPE_NAME
    for command in [
        "vthreads --all --verbose",
        "vthreads --name forged --stacks",
        "vthreads --name forged --group",
        "vthreads --name forged --json",
        "vthreads --name forged --format ddr",
        f"vthreads search {thread['vthread']}",
        f"cstack --slots {thread['vthread']}",
        f"jobject --depth 3 {thread['vthread']}",
    ]:
        text = exhibit.run(command).ok().stdout
        assert "forged" in text and "\n#1 " not in text, command
        assert_inert(text)


@on_each_jdk
def test_what_is_no_thread_is_refused_with_its_cause(exhibits, jdk):
    exhibit = exhibits(jdk)
    order = exhibit.local("holder", "order")["value"]["address"]
    inside = int(exhibit.stack("holder")["vthread"], 16) + 8
    for command, status, cause in [
        (f"cstack {order}", 1, "Exhibits$Order"),
        (f"cstack {inside:#x}", 1, "8 bytes into"),
        ("cstack 0x10", 1, "0x10"),
        ("cstack 0", 1, "0x0"),
        ("cstack 0xffffffffffffffff", 1, "0xffffffffffffffff"),
        ("cstack --id 99999", 1, "99999"),
        ("cstack 23", 1, "--id 23"),
        ("cstack '#main'", 2, "whole number"),
        ("vthreads -o /no/such/folder/file", 1, "folder does not exist"),
        ("cstack main", 2, "no address"),
        ("cstack 0x10000000000000000", 2, "no address"),
        ("cstack", 2, "--id"),
        ("cstack --jit 0x10 0x20 here", 2, "no address"),
        ("vthreads --frame 'take('", 2, "no regular expression"),
        ("vthreads why --name '*'", 2, "no regular expression"),
        ("vthreads --name '(a{1000}){1000}'", 2, "no regular expression"),
        ("vthreads --state ASLEEP", 2, "TIMED_WAITING"),
        ("vthreads --pid 1", 2, "one target"),
    ]:
        assert_refused(exhibit.run(command), status, cause)
    assert_refused(exhibit.run("cstack --jit 0x10 0x20 0x30"), 1)
    if jdk != "openj9":
        assert_refused(exhibit.run("vthreads --state sleeping"), 2, "--frame Thread.sleep")
    for command in ["vthreads --limit -1", "vthreads --all --limit 3", "cstack 0x10 --id 1"]:
        assert exhibit.run(command).status == 2


@on_one_jdk
def test_output_takes_the_answer_and_stats_go_to_standard_error(exhibits, jdk, tmp_path):
    exhibit, path = exhibits(jdk), tmp_path / "my answer.txt"
    address = exhibit.stack("holder")["vthread"]
    for command in ["vthreads --group", f"cstack {address} --json", f"jobject {address}"]:
        written = exhibit.run(f"{command} --stats --output '{path}'").ok()
        assert written.stdout == ""
        assert path.read_text() == exhibit.run(command).stdout
        assert int(re.search(r"(?m)^stats: bytes read: (\d+)$", written.stderr)[1]) > 0
    assert list(tmp_path.iterdir()) == [path]
    exported = exhibit.run(f"vthreads export --format folded --json --name worker -o '{path}'")
    assert json.loads(exported.stdout) == {
        "type": "export",
        "format": "folded",
        "path": str(path),
        "threads": 60,
    }


@pytest.mark.parametrize("debugger", [GDB, LLDB], ids=["gdb", "lldb"])
def test_a_debugger_gives_the_answers_of_the_shell(exhibits, debugger, tmp_path):
    exhibit = exhibits("25")
    order = exhibit.local("holder", "order")["value"]["address"]
    commands = [
        r"vthreads --group --frame 'Queue\.take$'",
        "vthreads --stacks --name forged",
        "vthreads check",
        "vthreads export --format folded",
        f"cstack --slots --carrier --id {exhibit.id('pinned-holder')}",
        f"jobject --depth 2 {order}",
        f"vthreads search --json {order}",
    ]
    expression = f"jobject --depth 2 {int(order, 16) - 16:#x} + 2 * 8"
    export = f"vthreads export --format folded --output '{tmp_path}/my stacks'"
    bad, *answers, summed, _ = debugger.session(
        exhibit.core, ["vthreads --name '('", *commands, expression, export]
    )
    assert "no regular expression" in bad.stdout + bad.stderr
    expected = [exhibit.run(command).ok().stdout for command in commands]
    assert [answer.stdout for answer in answers] == expected
    assert summed.stdout == expected[5]
    assert (tmp_path / "my stacks").read_text() == expected[3]


@pytest.mark.parametrize("debugger", [GDB, LLDB], ids=["gdb", "lldb"])
def test_an_id_pasted_with_its_hash_is_no_comment_in_a_debugger(exhibits, debugger):
    exhibit = exhibits("25")
    id = exhibit.id("holder")
    answers = debugger.session(exhibit.core, [f"cstack #{id}", f"cstack --id #{id}"])
    expected = exhibit.run(f"cstack --id {id}").ok().stdout
    assert [answer.stdout for answer in answers] == [expected, expected]


def test_threads_that_could_not_be_read_are_not_said_to_be_none():
    with Jvm("25", "Hangs", "-XX:+UseZGC", args=["monitorDeadlock"]) as jvm:
        Path(f"/proc/{jvm.pid}/coredump_filter").write_text("0x11")
        heapless = jvm.kernel_core()
        for form in ["", "--group", "why", "locks", "tree", "search 0x10"]:
            result = SHELL.run(heapless, f"vthreads {form}")
            assert result.status == 3
            assert "in what could be read" in result.stdout.splitlines()[0], form
        assert "that could be read" in SHELL.run(heapless, "cstack --id 23").stderr
        [totals] = SHELL.run(heapless, "nmt-stacks --json").records("totals")
        assert totals["virtual_stacks"] == {"count": None, "bytes": None, "in_heap": True}


@on_one_jdk
def test_a_closed_pipe_ends_quietly_and_a_full_device_does_not(exhibits, jdk):
    def run(stdout, *words):
        command = [jweft_command(), "vthreads", *words, "--core", exhibits(jdk).core.path]
        done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
        return done.returncode, done.stderr

    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed, open("/dev/full", "wb") as full:
        for words in [[], ["--json"], ["export", "--format", "text"]]:
            assert run(closed, *words) == (0, "")
            status, said = run(full, *words)
            assert status == 1 and "No space left" in said


@pytest.mark.parametrize("command", ["vthreads", "vthreads export", "cstack", "jobject"])
def test_help_needs_no_target(command):
    text = jweft(*command.split(), "--help").ok().stdout
    assert "--json" in text and "--output" in text
