"""Starts a test program by hand, or compares `vthreads --json` on standard input with its truth.

cd tests && python -m harness start 21 /tmp/shapes --core kernel -- -XX:+UseSerialGC
jweft vthreads --json --stacks --platform --terminated --core /tmp/shapes/core |
    python -m harness compare /tmp/shapes
"""

import argparse
import json
import shutil
import sys
import time
from pathlib import Path

from . import Jvm, Result, assert_matches_truth


def start(options, flags):
    if options.program == "Shapes":
        jvm = Jvm.shapes(options.jdk, *flags)
    else:
        jvm = Jvm(options.jdk, options.program, *flags, args=options.arg)
    with jvm:
        options.folder.mkdir(parents=True, exist_ok=True)
        (options.folder / "truth.json").write_text(json.dumps(jvm.truth()))
        if options.core:
            core = jvm.kernel_core() if options.core == "kernel" else jvm.gcore()
            print(shutil.move(core.path, options.folder / "core"))
        else:
            (options.folder / "pid").write_text(str(jvm.pid))
            print(jvm.pid, flush=True)
            time.sleep(options.seconds)


def compare(options, _flags):
    truth = json.loads((options.folder / "truth.json").read_text())
    assert_matches_truth(Result(0, sys.stdin.read(), "").records("thread"), truth)
    print(f"{len(truth)} threads agree")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
actions = parser.add_subparsers(required=True)
starting = actions.add_parser("start", help="JVM flags go after --")
starting.set_defaults(action=start)
starting.add_argument("jdk", help="8, 11, 17, 21, 25, temurin25 or openj9")
starting.add_argument("folder", type=Path, help="receives truth.json, and core or pid")
starting.add_argument("--program", default="Shapes")
starting.add_argument("--arg", action="append", default=[], help="an argument of the program")
starting.add_argument("--core", choices=["kernel", "gcore"], help="write a core and end")
starting.add_argument("--seconds", type=float, default=600, help="how long the JVM lives")
comparing = actions.add_parser("compare")
comparing.set_defaults(action=compare)
comparing.add_argument("folder", type=Path)

end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
parsed = parser.parse_args(sys.argv[1:end])
parsed.action(parsed, sys.argv[end + 1 :])
