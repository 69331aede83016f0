"""Programs written for the last release keep working: both answer on the same cores.

Ours may add records, fields and notes, reword sentences, and differ as the changelog says. A
scene starts a program, takes its core and gives the commands to compare. Wrong results that were
mended stay out of the scenes.
"""

import functools
import gzip
import itertools
import json
import shlex
import tempfile
from pathlib import Path

import pytest

import previous_release
from harness import Jvm, jweft, named
from native_code import woven_library
from planting import planted
from previous_release import differences, fields
from upgrade_steps import comparable

pytestmark = pytest.mark.full

THREAD = "id name virtual state vm_state address vthread continuation os_tid carrier pinned"
FRAME = "class method file line kind hidden"
RESOURCE = "kind address class owners next waiters"
SIZES = "reserved guard committed resident used swapped huge nmt_committed java_stack"
# Each record of that release's manual, and each object within one, with its fields.
MANUAL = {
    "thread": f"{THREAD} carries pinned_frame stack_bytes frames error details",
    "thread.carrier": "id name os_tid frames",
    "thread.carries": "id name os_tid",
    "thread.frames": f"{FRAME} approximate slots locks pc symbol offset module inlined"
    " found signal",
    "thread.frames.slots": "kind index name type value unavailable location",
    "thread.frames.slots.value": "address class length text",
    "thread.frames.locks": "relation kind address class owner",
    "group": "count state mounted pinned stack_id stack_bytes sample_ids frames error",
    "group.frames": FRAME,
    "object": "address class length text size depth fields elements mirrors",
    "object.fields": "name type declared_by static value",
    "object.elements": "value",
    "match": "relation id name address os_tid depth frame slot",
    "problem": "kind id name address explanation",
    "summary": "threads virtual platform mounted pinned states left_out matches frames references"
    " problems unchecked",
    "export": "format path threads",
    "warning": "message partial",
    "finding": "kind proven threads stuck explanation cure chain resources",
    "finding.chain": "id name virtual state carrier pinned frame pinned_at waits_for timed",
    "finding.resources": RESOURCE,
    "lock": RESOURCE,
    "wait": RESOURCE,
    "observation": "kind threads explanation",
    "scheduler": "address parallelism ceiling carriers idle mounted pinned queued",
    "verdict": "findings threads",
    "branch": "depth kind count threads address name id state frame",
    "stack": f"os_tid name role low high {SIZES} java_stack_used method exact",
    "totals": f"threads {SIZES} java_stack_used exact virtual_stacks pools explanations",
    "totals.virtual_stacks": "count bytes in_heap",
    "crash": "signal code address os_tid thread carrier frame java_frame",
}

EVERY_FORM = [
    "vthreads",
    "vthreads --platform --hidden --verbose",
    "vthreads --group --platform",
    "vthreads why",
    "vthreads locks",
    "vthreads tree",
    "vthreads check",
    "nmt-stacks",
]
LISTINGS = [
    "vthreads --stacks --all",
    "vthreads --limit 3",
    "vthreads --group --limit 2",
    "vthreads --name 'worker-1' --stats",
    "vthreads --name nobody",
    r"vthreads --frame 'Exhibits\.hold$' --platform",
    "vthreads --without serve --group",
    "vthreads --id 1,3 --platform",
]
WRONG_USAGE = [
    "vthreads --no-such-option",
    "vthreads --state sleepy",
    "vthreads --name '('",
    "vthreads --group --verbose",
    "vthreads --group why",
    "vthreads export",
    "vthreads export --format pprof",
    "vthreads export --format text --weight bytes",
    "vthreads search nonsense",
    "vthreads --pid 1",
    "vthreads -o /no/such/folder/file",
    "vthreads --jdk /no/such/folder",
    "cstack",
    "cstack --id 999999",
    "cstack 0x10",
    "cstack --jit 0x10 0x20 0x30",
    "jobject",
    "jobject 0x10",
    "jobject 0x10 --depth 101",
]
# What programs read as text. The other formats have readers of their own in test_exports.py.
TEXT_FORMATS = ["text", "folded"]
STARTS = {"pprof": b"\x1f\x8b", "hprof": b"JAVA PROFILE 1.0.2\0", "html": b"<!doctype html>"}


class Comparison:
    """Runs commands through both releases, and gathers what ours fails to keep."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.target, self.broken, self.fields, self.statuses = [], [], set(), set()

    def on(self, core):
        self.target = ["--core", core.path]

    def theirs(self, command, kind):
        result = previous_release.run(*shlex.split(command), "--json", *self.target)
        return result.records(kind)

    def report(self, command, problems):
        self.broken += [f"{command}: {it}" for it in itertools.islice(problems, 5)]

    def both(self, command, then=lambda result: result):
        words = [*shlex.split(command), *self.target]
        results, answers = [], []
        for run in (previous_release.run, jweft):
            results.append(run(*words))
            answers.append(then(results[-1]))
        theirs, ours = results
        self.statuses.add(theirs.status)
        if (theirs.status, bool(theirs.stdout)) != (ours.status, bool(ours.stdout)):
            self.report(command, [f"status was {theirs.status}, is {ours.status}: {ours.stderr}"])
        return answers

    def records(self, *commands):
        for command in commands:
            theirs, ours = self.both(f"{command} --json", lambda result: result.records())
            self.same_records(command, theirs, ours)

    def same_records(self, command, theirs, ours):
        self.fields.update(path for it in theirs for path in fields(it, it["type"]))
        self.report(command, differences(*comparable(promised(theirs), promised(ours))))

    def records_and_text(self, *commands):
        self.records(*commands)
        for command in commands:
            self.both(command)

    def same_text(self, command):
        theirs, ours = self.both(command, lambda result: result.stdout.splitlines())
        self.report(command, differences(theirs, ours))

    def export(self, form, options=""):
        path = self.folder / "export"

        def take(result):
            contents = path.read_bytes() if path.exists() else None
            path.unlink(missing_ok=True)
            return result.records(), contents

        command = f"vthreads export --format {form} {options} --json --output {path}"
        (their_records, theirs), (our_records, ours) = self.both(command, take)
        self.same_records(command, their_records, our_records)
        if theirs is not None and ours is not None:
            theirs, ours = (exported(form, it) for it in (theirs, ours))
        self.report(command, differences(theirs, ours))


def promised(records):
    """The records of the kinds that the manual has, without what it leaves open."""
    kept = [it for it in records if it["type"] in MANUAL and it["type"] != "warning"]
    stack_ids = {}
    for group in (it for it in kept if it["type"] == "group"):
        group["stack_id"] = stack_ids.setdefault(group["stack_id"], len(stack_ids))
    # Warnings come last, and may be split, joined or added to.
    kinds = [it["type"] for it in records]
    warnings = records[kinds.index("warning") :] if "warning" in kinds else []
    is_partial = any(it.get("partial") and it.get("message") for it in warnings)
    misplaced = len(warnings) - kinds.count("warning")
    return [*kept, {"type": "warnings", "is_partial": is_partial, "after_warnings": misplaced}]


def exported(form, contents):
    if form == "json":
        return json.loads(contents)
    if form in TEXT_FORMATS:
        return contents.decode().splitlines()
    if form == "pprof":
        gzip.decompress(contents)
    return contents.lower().startswith(STARTS[form].lower())


def listings(compare, exhibits, jdk):
    exhibit = exhibits(jdk)
    compare.on(exhibit.core)
    compare.records_and_text(*EVERY_FORM, *LISTINGS)
    compare.records(
        "vthreads --scan",
        "vthreads --terminated",
        "vthreads --state new,blocked",
        "vthreads --state parked",
        "vthreads --mounted --platform",
        "vthreads --pinned",
        "vthreads locks --platform",
        "vthreads tree --platform",
        "vthreads tree --name worker",
        f"vthreads --jdk {exhibit.core.jdk.home}",
        "vthreads --sysroot /",
    )
    compare.same_text("vthreads --format ddr")


def stacks_and_objects(compare, exhibits, jdk):
    exhibit = exhibits(jdk)
    compare.on(exhibit.core)
    for name in ("holder", "pinned-holder", "platform-holder", "monitor-blocked"):
        thread = f"cstack --id {exhibit.id(name)}"
        compare.records_and_text(thread, f"{thread} --slots --hidden --carrier")
    compare.records_and_text(f"cstack --id {exhibit.id('pinned-holder')} --native")
    holder = exhibit.stack("holder")
    slots = {name: exhibit.local("holder", name) for name in ("order", "customer", "pointer")}
    order = slots["order"]["value"]["address"]
    main = exhibit.stack("main")
    compare.records_and_text(
        f"cstack '#{holder['id']}'",
        f"cstack {holder['address']}",
        f"cstack {holder['continuation'].removeprefix('0x').upper()}",
        f"jobject {order}",
        f"jobject {order} --depth 0",
        f"jobject {order} --depth 3 --limit 2",
        f"jobject {int(order, 16) + 8:#x}",
        f"jobject {slots['customer']['value']['address']}",
        f"jobject {holder['address']} --depth 4 --limit 1",
        f"jobject {main['address']} --depth 5 --limit 2",
        f"vthreads search {order}",
        f"vthreads search {slots['order']['location']}",
        f"vthreads search {slots['pointer']['value']:#x}",
        f"vthreads search {holder['address']}",
        "vthreads search 0x10",
    )


def exports(compare, exhibits, jdk):
    compare.on(exhibits(jdk).core)
    for form in ["json", *TEXT_FORMATS, *STARTS]:
        # A page now has the platform threads, with or without the option.
        compare.export(form, "--platform" if form == "html" else "")
    compare.export("json", "--hidden --name holder")
    compare.export("folded", "--weight bytes --platform")
    compare.same_text("vthreads export --format folded")


def dumps(compare, exhibits, jdk):
    """The JDK's own dump, and one that the release exported."""
    exhibit, own = exhibits(jdk), compare.folder / "dump.json"
    words = ["vthreads", "export", "--format", "json", "--core", exhibit.core.path, "-o", own]
    previous_release.run(*words).ok()
    for dump in (exhibit.json_dump, own):
        compare.target = ["--dump", dump]
        assert named(compare.theirs("vthreads", "thread"), "holder")["frames"]
        compare.records("vthreads --platform", "vthreads --group", *LISTINGS)
        compare.records("vthreads --state blocked", "vthreads --mounted", "vthreads --pinned")
        compare.records("vthreads check", "vthreads search 0x10", "vthreads --verbose")
        for form in ["json", *TEXT_FORMATS, "pprof", "hprof"]:
            compare.export(form)
        # From JDK 25 a dump has locks, so its page has a verdict and a status of its own.
        if jdk == "21":
            compare.export("html", "--platform")


def refusals(compare, exhibits, jdk):
    exhibit = exhibits(jdk)
    compare.on(exhibit.core)
    compare.records_and_text(*WRONG_USAGE)
    compare.target = []
    compare.records(
        "vthreads",
        "vthreads --core /no/such/core",
        "vthreads --dump /no/such/dump",
        f"vthreads --core {exhibit.json_dump}",
        f"vthreads --dump {exhibit.core.path}",
    )
    forms = [f"vthreads {it}" for it in ("why", "locks", "tree", "check", "search", "export")]
    for command in ["", "vthreads", *forms, "cstack", "jobject", "nmt-stacks", "install", "doctor"]:
        compare.both(f"{command} --help")
    for command in ("--version", "completions bash", "no-such-command"):
        compare.both(command)


def damage(compare, exhibits, jdk):
    def garbage(before):
        return b"\xa8" * len(before)

    exhibit = exhibits(jdk)
    compare.on(exhibit.core)
    holder = f"cstack --slots --id {exhibit.id('holder')}"
    order = int(exhibit.local("holder", "order")["location"], 16)
    with planted(exhibit.core, order, 4, garbage):
        compare.records_and_text("vthreads check", holder)
    with planted(exhibit.core, order - 128, 96, garbage):
        compare.records_and_text(*EVERY_FORM, holder)
        compare.export("folded")


def at_rest(program, *flags, args=()):
    def scene(compare, _, jdk):
        with Jvm(jdk, program, *flags, args=args) as jvm:
            compare.on(jvm.kernel_core())
            compare.records_and_text(*EVERY_FORM)
            compare.records("vthreads why --name left", "vthreads locks --platform")
            for finding in compare.theirs("vthreads why", "finding")[:4]:
                compare.records(f"cstack --id {finding['threads'][0]}")

    return scene


def shapes(compare, _, jdk):
    """Compiled and inlined frames, in a core of gdb's and with the JVM's memory tracking."""
    with Jvm.shapes(jdk, "-XX:NativeMemoryTracking=summary") as jvm:
        jvm.jcmd("VM.native_memory")
        compare.on(jvm.gcore())
        compare.records(*EVERY_FORM)
        for thread in compare.theirs("vthreads --platform", "thread"):
            if any(frame["kind"] == "inlined" for frame in thread["frames"]):
                compare.records(f"cstack --slots --id {thread['id']}")


def running(compare, _, jdk):
    with Jvm(jdk, "Spinning", "-Xint") as jvm:
        compare.on(jvm.kernel_core(at_rest=False))
        compare.records(*EVERY_FORM)
        compare.export("json")


def crash(compare, _, jdk):
    with Jvm(jdk, "Woven", args=[woven_library()]) as jvm:
        jvm.send("segv")
        compare.on(jvm.await_core())
        compare.records_and_text("vthreads", "cstack", "cstack --native --carrier", "nmt-stacks")


SCENES = {
    **{
        f"{scene.__name__}-{jdk}": (scene, jdk)
        for scene in (listings, stacks_and_objects, exports, dumps, shapes)
        for jdk in ("21", "25")
    },
    "shapes-8": (shapes, "8"),
    "refusals": (refusals, "25"),
    "damage": (damage, "21"),
    "running": (running, "21"),
    "crash": (crash, "25"),
    "deadlocks": (at_rest("Hangs", args=["assorted"]), "25"),
    "starvation": (at_rest("Hangs", args=["takerWithoutCarrier"]), "21"),
    "contention": (at_rest("Hangs", args=["contention"]), "25"),
    "observation": (at_rest("Hangs", args=["pinnedForNow"]), "21"),
    "scopes": (at_rest("Scopes"), "21"),
}


@pytest.fixture(scope="module")
def compared(exhibits):
    """`compared(scene)`: its Comparison, made once."""

    @functools.cache
    def play(name):
        scene, jdk = SCENES[name]
        with tempfile.TemporaryDirectory() as folder:
            scene(compare := Comparison(folder), exhibits, jdk)
        return compare

    return play


@pytest.mark.parametrize("scene", SCENES)
def test_each_record_field_and_status_of_the_last_release_is_kept(compared, scene):
    assert not compared(scene).broken, "\n".join(compared(scene).broken)


def test_the_scenes_show_all_that_its_manual_does(compared):
    seen = set().union(*(compared(scene).fields for scene in SCENES))
    manual = {f"{path}.{field}" for path, names in MANUAL.items() for field in names.split()}
    assert manual - seen == set()
    assert set().union(*(compared(scene).statuses for scene in SCENES)) == {0, 1, 2, 3}


def test_the_upgrade_steps_excuse_no_lost_waiter_or_thread():
    def breaks(theirs, ours):
        return list(differences(*comparable(theirs, ours)))

    lock = {"type": "lock", "kind": "lock", "address": "0x10", "owners": [1], "waiters": [2]}
    wait = {"type": "wait", "kind": "condition", "address": "0x20", "waiters": [3]}
    queue = {**wait, "kind": "queue", "address": "0x30"}
    assert not breaks([lock, wait], [queue, {**lock, "waiters": [4, 2]}])
    for ours in (
        [lock],
        [queue],
        [{**lock, "owners": []}, queue],
        [{**lock, "waiters": []}, queue],
    ):
        assert breaks([lock, wait], ours), ours
    root = {"type": "branch", "depth": 0, "kind": "root", "count": 1, "state": None}
    one = {**root, "depth": 1, "kind": "virtual-thread", "state": "WAITING"}
    assert not breaks([root, {**one, "count": 2}], [root, one, one])
    assert breaks([root, {**one, "count": 2}], [root, one])


def test_the_comparison_allows_additions_and_nothing_else():
    theirs = {"id": 1, "error": "old words", "frames": [{"line": 3}]}
    assert not list(differences(theirs, {**theirs, "error": "new words", "added": 1}))
    for change in [{"id": True}, {"id": 2}, {"error": None}, {"frames": []}, {"frames": [{}]}]:
        assert list(differences(theirs, {**theirs, **change})), change
