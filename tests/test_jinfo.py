"""`jinfo`, against the JVM's own account."""

import json
import re
import time

import pytest

from harness import SHELL, Jvm

SECRETS = {
    "db.password": "hunter2",
    "GITHUB_TOKEN": "ghp-31337",
    "db.url": "jdbc:postgresql://ada:s3same@db/shop",
}
FLAGS = ["-XX:+UseSerialGC", "-XX:MaxTenuringThreshold=7", "-XX:ErrorFile=my errors.log"]


def start(jdk, *flags):
    options = [f"-D{name}={value}" for name, value in SECRETS.items()]
    return Jvm(jdk, "PlatformShapes", *FLAGS, *options, *flags, args=["--api-key", "k-4711"])


@pytest.mark.parametrize("jdk", ["8", "11", "17", "21", "25", "27"])
def test_it_says_what_jcmd_says(jdk):
    began = time.time()
    with start(jdk) as jvm:
        jvm.ask("gc")
        theirs, listed = jvm.jcmd("VM.flags"), jvm.jcmd("VM.system_properties")
        result = SHELL.run(jvm, "jinfo --secrets --json").ok()
        [process] = result.records("jvm")
        assert process["pid"] == jvm.pid and 0 < process["uptime_seconds"] < time.time() - began
    assert process["command"] == "PlatformShapes --api-key k-4711"
    assert set(FLAGS) <= set(process["options"]) and process["heap_limit"] == 64 << 20
    flags = {it["name"]: it["value"] for it in result.records("flag")}
    switches = {
        name: str(sign == "+").lower() for sign, name in re.findall(r"-XX:([-+])(\w+)", theirs)
    }
    numbers = dict(re.findall(r"-XX:(\w+)=(\d+)\b", theirs))
    assert len(numbers) > 5 and {**switches, **numbers}.items() <= flags.items()
    assert flags["ErrorFile"] == "my errors.log"
    properties = {it["name"]: it["value"] for it in result.records("property")}
    # The date at the head of that list sets the time zone.
    assert {*re.findall(r"^([\w.]+)=", listed, re.M), "user.timezone"} == {
        *properties,
        "user.timezone",
    }
    assert SECRETS.items() <= properties.items()
    assert any(it["count"] > 0 and it["seconds"] > 0 for it in result.records("collections"))


def test_secrets_are_masked_unless_asked_for(frontend):
    with start("25") as jvm:
        results = frontend.session(jvm, ["jinfo", "jinfo --json"])
    for result in results:
        assert "ada:***@db/shop" in result.ok().stdout and "MaxTenuringThreshold" in result.stdout
        assert not re.search("hunter2|31337|s3same|4711", result.stdout)


@pytest.mark.parametrize("flag", ["-XX:+UsePerfData", "-XX:-UsePerfData"])
def test_a_core_gives_the_rest_with_or_without_the_counters(flag):
    with start("25", flag) as jvm:
        jvm.ask("gc")
        result = SHELL.run(jvm.kernel_core(), "jinfo --json").ok()
    assert any(it["count"] for it in result.records("collections")) and result.records("property")
    is_unknown = result.records("jvm")[0]["uptime_seconds"] is None
    assert is_unknown == ("the collections' times are not known" in result.stderr)
    assert is_unknown or flag == "-XX:+UsePerfData"


def test_openj9_says_what_its_management_beans_say():
    began = time.time()
    with Jvm("openj9", "Beans", "-Xgcpolicy:gencon", "-Ddb.password=hunter2", args=["-v"]) as jvm:
        jvm.ask("gc")
        jvm.ask("beans")
        theirs = json.loads(jvm.ask("beans"))
        result, masked = SHELL.session(jvm, ["jinfo --secrets --json", "jinfo"])
        [process] = result.ok().records("jvm")
        assert process["pid"] == jvm.pid and 0 < process["uptime_seconds"] < time.time() - began
    assert (process["command"], process["heap_limit"]) == ("Beans -v", 64 << 20)
    options = [it for it in theirs["options"] if not it.startswith("-Dsun.java.command=")]
    assert process["options"] == options and 0 < process["heap_used"] < 8 << 20
    assert process["metaspace_used"] == theirs["class storage"]
    ours = {it["name"]: [it["count"], it["seconds"]] for it in result.records("collections")}
    assert ours == theirs["collections"] and ours["global"][0] > 0
    assert "db.password" in masked.ok().stdout and "hunter2" not in masked.stdout
