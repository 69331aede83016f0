"""The Python API gives the same answers in a plain Python, in gdb and in lldb."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import GDB, LLDB, Jvm, assert_matches_truth, jweft, named
from harness.tools import PATIENCE, ROOT
from test_coroutine_hangs import at_rest, start

# lldb changes a process's public state on another thread, a moment after `detach` has returned.
AWAIT_DETACH = """
import time
for _ in range(1000):
    if lldb.debugger.GetSelectedTarget().GetProcess().GetState() != lldb.eStateStopped:
        break
    time.sleep(0.01)
"""
DESCRIBE = """
import dataclasses, json, jweft

def frame(it):
    return {**dataclasses.asdict(it), "class": it.class_name}

def describe(jvm):
    print(json.dumps([
        {"id": it.id, "name": it.name, "virtual": it.virtual, "state": it.state, "error": None,
         "frames": [frame(each) for each in it.frames(slots=it.name == "virtual")]}
        for it in jvm.threads(platform=True)
    ]))
"""


@pytest.fixture(scope="module")
def jvm():
    with Jvm("21", "Locals", "-Xint", "-Xmx16m", args=[0]) as jvm:
        yield jvm


@pytest.fixture(scope="module")
def python():
    """Runs code in a plain Python that finds the package under test."""
    # In place of a debugger, `echo` shows where the command finds its package.
    loader = jweft("gdb", env={"JWEFT_GDB": "echo"}).stdout.removeprefix("-iex source ").strip()

    def run(code):
        return subprocess.run(
            [sys.executable, "-c", code],
            env={"PYTHONPATH": Path(loader).parents[1]},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    return run


def assert_true(printed, truth):
    threads = json.loads(printed)
    assert_matches_truth(threads, truth)
    [outer] = [it for it in named(threads, "virtual")["frames"] if it["method"] == "outer"]
    values = {slot["name"]: slot["value"] for slot in outer["slots"]}
    assert (values["count"], values["ratio"], values["flag"]) == (-7, 0.875, True)
    assert values["point"]["class_name"] == "Locals$Point" and values["nothing"] is None


def test_a_live_process_is_read_and_then_runs_on(jvm, python):
    truth = jvm.truth()
    done = python(f"{DESCRIBE}\nwith jweft.attach({jvm.pid}) as jvm: describe(jvm)")
    assert not done.stderr
    assert_true(done.stdout, truth)
    assert jvm.ask("gc") == "collected"


def test_a_core_is_read(jvm, python):
    with jvm.gcore() as core:
        done = python(f"{DESCRIBE}\ndescribe(jweft.open_core({str(core.path)!r}))")
    assert_true(done.stdout, core.truth())


@pytest.mark.parametrize("debugger", [GDB, LLDB], ids=str)
def test_a_debuggers_target_is_read_until_it_runs(jvm, debugger):
    truth = jvm.truth()
    define, use = debugger.python(f"exec({DESCRIBE!r})"), debugger.python("describe(jvm)")
    leave = ["detach", *([debugger.python(f"exec({AWAIT_DETACH!r})")] if debugger is LLDB else [])]
    _, _, fresh, *_, stale = debugger.session(
        jvm, [define, debugger.python("jvm = jweft.current()"), use, *leave, use]
    )
    assert_true(fresh.stdout, truth)
    assert "has run or changed" in stale.stdout + stale.stderr


def test_mistakes_raise_one_kind_of_error(jvm, python):
    closed = f"with jweft.attach({jvm.pid}) as jvm: first = next(jvm.threads())\n"
    for code, cause in {
        "jweft.open_core('/no/such/core')": "cannot open the core",
        "jweft.attach(-1)": "no process id",
        "jweft.current()": "not loaded in a debugger",
        f"{closed}list(first.frames())": "closed",
    }.items():
        last_line = python(f"import jweft\n{code}").stderr.splitlines()[-1]
        assert last_line.startswith("jweft.Error: ") and cause in last_line


@pytest.fixture(scope="module")
def till():
    with Jvm("25", "Till") as jvm:
        yield jvm.kernel_core()


def test_the_manuals_recipes(till, python):
    manual = (ROOT / "docs/python.md").read_text().partition("## Recipes")[2]
    recipes = re.findall(r"```python\n(.*?)```", manual.replace("core.4242", str(till.path)), re.S)
    orders, sessions, keys = (python(f"import jweft\n{it}") for it in recipes)
    assert sorted(orders.stdout.splitlines()) == [
        f'{name} ["tea", "milk"] 370' for name in ("first", "second")
    ], orders
    assert re.match(r"900 Till.SESSIONS.table\[\d+\](.next)*.value$", sessions.stdout), sessions
    assert keys.stdout == "Till.SESSIONS ['s0', 's1', 's10']\n", keys


@pytest.mark.parametrize("scene", ["mutexes", "slowHolder"])
def test_tasks_have_frames_and_a_part_in_findings_and_bottlenecks(scene, python):
    with start("25", "newest", scene) as jvm:
        listed = at_rest(jvm)
        done = python(f"""
import json, jweft

with jweft.attach({jvm.pid}) as jvm:
    tasks = {{it.address: it for it in jvm.tasks()}}
    [cause] = jvm.findings() or jvm.bottlenecks()
    assert isinstance(cause, jweft.Finding if {scene == "mutexes"} else jweft.Bottleneck)
    assert {{tasks[it].name[:5] for it in cause.tasks}} == {{"cause"}}
    assert {{tasks[it].name for it in cause.stuck_tasks}} == {{"victim"}}
    locks = [it for it in jvm.resources() if it.kind == "lock"]
    assert sorted(task for it in locks for task in it.holding_tasks) == sorted(cause.tasks)
    if {scene == "mutexes"}:
        first = next(tasks[cause.tasks[0]].frames())
        assert first.locals["this"]["audit"] in [it.value for it in locks]
    print(json.dumps({{hex(at): [it.line for it in task.frames()] for at, task in tasks.items()}}))
""")
    assert not done.stderr
    lines = {task["address"]: [it["line"] for it in task["frames"]] for task in listed}
    assert json.loads(done.stdout) == lines


def test_objects_resources_and_their_mistakes(till, python):
    done = python(f"""
import copy, jweft

def refusal(ask):
    try:
        ask()
    except jweft.Error as error:
        return str(error)

with jweft.open_core({str(till.path)!r}) as jvm:
    sessions = jvm.evaluate("Till.SESSIONS")
    assert sessions["s1"] == jvm.evaluate('Till.SESSIONS["s1"]')
    assert sessions["s1"]["expired"] is True
    assert sum(not value["expired"] for _, value in sessions.items()) == 100
    assert next(jvm.instances("Customer$")).fields()["discount"] == 0.1
    assert jweft.ClassUse("Till$Session", 1000, 24000) in jvm.classes()
    assert jvm.properties()["sun.java.command"] == "Till"
    info = jvm.info()
    assert (info.name, info.command, info.heap_limit) == ("HotSpot", "Till", 64 << 20)
    assert info.flags["MaxHeapSize"] == str(64 << 20) and "-Xmx64m" in info.options
    assert all(isinstance(it, jweft.Collections) for it in info.collections) and info.collections
    contexts = sorted(it.context() for it in jvm.threads())
    assert contexts == [[("Till.BUYER", "first")], [("Till.BUYER", "second")]], contexts
    [finding] = jvm.findings()
    locks = [it for it in jvm.resources() if it.kind == "lock"]
    assert sorted(id for it in locks for id in it.holders) == sorted(finding.threads)
    assert (finding.kind, finding.proven) == ("deadlock", True) and not jvm.warnings()
    assert "s1" in sessions and "absent" not in sessions and jvm.evaluate("Boolean.FALSE") is False
    assert "is no index" in refusal(lambda: sessions[0:2])
    assert "lacks such a key" in refusal(lambda: sessions["absent"])
    assert "no field size" in refusal(lambda: sessions["s1"]["size"])
    assert "out of range" in refusal(lambda: sessions["s1"]["basket"][-1])
    assert "no regular expression" in refusal(lambda: jvm.instances("("))
    assert "no array, collection or map" in refusal(lambda: iter(sessions["s1"]))
    assert "is a copy" in refusal(lambda: copy.deepcopy(sessions)["s1"])
assert "closed" in refusal(lambda: sessions["s1"])
print("done")
""")
    assert done.stdout == "done\n", done.stderr
