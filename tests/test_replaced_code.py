"""Frames whose code was deoptimised, replaced on the stack or redefined."""

import re
import zipfile

import pytest

from harness import SHELL, Jvm, assert_matches_truth, named

MANIFEST = "Premain-Class: Replaced\nCan-Redefine-Classes: true\n"


@pytest.fixture(scope="module", params=["21", "25"])
def replaced(request, tmp_path_factory):
    """The JVM, and jweft's records of its threads."""
    agent = tmp_path_factory.mktemp("agent") / "agent.jar"
    with zipfile.ZipFile(agent, "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", MANIFEST)
    flags = [f"-javaagent:{agent}", "-Xbatch", "-XX:-TieredCompilation", "-XX:+PrintCompilation"]
    flags += ["-XX:CompileCommand=dontinline,Replaced::pause*"]
    with Jvm(request.param, "Replaced", *flags) as jvm:
        jvm.settle()
        yield jvm, SHELL.run(jvm, "vthreads --stacks --platform --json").ok().records("thread")


def frame_of(thread, method):
    return next(frame for frame in thread["frames"] if frame["method"] == method)


def test_every_frame_is_the_jvms_own(replaced):
    jvm, threads = replaced
    # getStackTrace() gives up on the file and line of an obsolete method. See the last test.
    truth = [thread for thread in jvm.truth() if not thread["name"].startswith("obsolete")]
    assert_matches_truth(threads, truth)


@pytest.mark.parametrize("name", ["deoptimised", "deoptimised platform"])
def test_a_deoptimised_frame_keeps_its_locals(replaced, name):
    jvm, threads = replaced
    assert re.search(r"Replaced::optimistic .* made not entrant", "".join(jvm.output))
    [thread] = SHELL.run(jvm, f"cstack --slots --json --id {named(threads, name)['id']}").records()
    frame = frame_of(thread, "optimistic")
    assert frame["kind"] == "compiled"
    assert [(slot["name"], slot["value"]) for slot in frame["slots"]] == [("kept", 42)]


@pytest.mark.parametrize("name", ["on-stack", "on-stack platform"])
def test_a_frame_replaced_on_the_stack_is_compiled(replaced, name):
    assert frame_of(named(replaced[1], name), "longLoop")["kind"] == "compiled"


def test_a_frame_of_a_redefined_class_names_its_own_versions_file(replaced):
    def file(name):
        frames = named(replaced[1], name)["frames"]
        return next(it["file"] for it in frames if it["class"] == "Replaced$Versioned")

    assert (file("obsolete"), file("redefined")) == ("Replaced.java", "Reworked.java")
