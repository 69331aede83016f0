"""Who holds and who waits for each monitor on a real OpenJ9, mounted or not."""

import json

import pytest

from harness import SHELL, Jvm, assert_matches_truth, jdks, named
from native_code import LIBRARY, build

COMPILED = "-Xjit:disableAsyncCompilation,limit={MonitorUses*},count=0"
MODES = pytest.mark.parametrize("mode", ["-Xint", COMPILED], ids=["interpreted", "compiled"])
DOOR, HATCH, CLASS = "MonitorUses$Door", "MonitorUses$Hatch", "java.lang.Class"

# The monitors that each thread holds, with the method that is marked. No frame holds one of JNI's.
HOLDS = {
    "in-method": [("method", DOOR)],
    "in-block": [("block", HATCH)],
    "in-native": [("nativeMethod", DOOR)],
    "in-static-native": [("staticNativeMethod", CLASS)],
    "in-jni": [("run", HATCH)],
    "holds-and-enters": [("holdThenEnter", HATCH)],
    "notifier": [("notifyAndKeep", HATCH)],
}
# The kind of thing that each thread waits for, and who holds that.
WAITS = {
    "enters-method": ("monitor", "in-native"),
    "enters-static": ("monitor", "in-static-native"),
    "enters-native": ("monitor", "in-method"),
    "enters-block": ("monitor", "in-jni"),
    "enters-jni": ("monitor", "in-block"),
    "holds-and-enters": ("monitor", "in-method"),
    "notified": ("monitor", "notifier"),
    "waits": ("notification", None),
    "waits-timed": ("notification", None),
}
GAVE_UP = {name: [("await", HATCH)] for name in ("notified", "waits", "waits-timed")}


def start(kind, *flags):
    library = build("monitors.c", "libmonitors.so", *LIBRARY)
    return Jvm("openj9", "MonitorUses", *flags, args=[library, kind])


def assert_marks(target, truth):
    names = {thread["id"]: thread["name"] for thread in truth}
    found = {"holds": {}, "released": {}, "waits-for": {}}
    for name in HOLDS | WAITS:
        command = f"cstack --json --id {named(truth, name)['id']}"
        [thread] = SHELL.run(target, command).ok().records("thread")
        assert_matches_truth([thread], [named(truth, name)])
        for frame in thread["frames"]:
            for mark in frame.get("locks", []):
                if mark["relation"] == "waits-for":
                    found["waits-for"][name] = (mark["kind"], names.get(mark["owner"]))
                else:
                    marks = found[mark["relation"]].setdefault(name, [])
                    marks.append((frame["method"], mark["class"]))
    assert found == {"holds": HOLDS, "released": GAVE_UP, "waits-for": WAITS}


def require_unmounting():
    if jdks.jdk("openj9").feature < 24:
        pytest.skip("OpenJ9 unmounts a thread that holds a monitor from Java 24 on")


@MODES
def test_platform_threads_hold_and_await_what_the_vm_says(mode):
    with start("platform", mode) as jvm:
        account = json.loads(jvm.ask("monitors"))
        assert_marks(jvm, jvm.truth())
    for name in HOLDS | WAITS:
        # The VM names another thread as the owner, and yet lists a method's monitor as held.
        if name not in ("enters-method", "enters-static", "enters-native", "holds-and-enters"):
            assert named(account, name)["holds"] == [it for _, it in HOLDS.get(name, [])], name
        assert named(account, name)["owner"] == (WAITS.get(name, ("", ""))[1] or ""), name


@MODES
def test_virtual_threads_hold_and_await_the_same(mode):
    with start("virtual", mode) as jvm:
        jvm.ask("gc")
        core = jvm.kernel_core()
        assert_marks(core, core.truth())


def pins(jvm):
    jvm.truth()
    threads = SHELL.run(jvm, "vthreads --json --stacks").ok().records("thread")
    return {it["name"]: it["pinned"] for it in threads if it["carrier"]}


def test_owners_and_waiters_unmount_unless_native_code_pins_them():
    require_unmounting()
    with start("virtual", "-Xint") as jvm:
        assert pins(jvm) == dict.fromkeys(
            ["in-native", "in-static-native", "enters-jni"], "native call"
        )


def test_monitors_pin_where_the_vm_is_told_not_to_unmount():
    require_unmounting()
    with start("virtual", "-Xint", "-XX:-YieldPinnedVirtualThreads") as jvm:
        assert_marks(jvm, jvm.truth())
        pinned = pins(jvm)
    assert pinned.keys() == (HOLDS | WAITS).keys()
    for name in ("in-method", "in-block", "in-jni", "enters-block", "waits", "notifier"):
        assert pinned[name] == "monitor", name
