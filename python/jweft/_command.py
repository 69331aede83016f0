"""The `jweft` command in the wheel."""

import os
import signal
import sys

from . import _engine


def main() -> int:
    # Python's own handler would wait until the engine returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    loader = os.path.join(os.path.dirname(os.path.abspath(__file__)), "load_jweft.py")
    return _engine.main(sys.argv, loader)
