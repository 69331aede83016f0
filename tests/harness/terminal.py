"""A debugger on a terminal of its own, for what only happens there."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios

from .frontends import jweft_command
from .tools import PATIENCE

CONTROL_C = "\x03"


class Terminal:
    """Runs `jweft WORDS…` on a terminal of 24 rows. Leaving `with` ends it."""

    def __init__(self, *words, env=None):
        self._ours, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 200, 0, 0))
        self._unread = b""
        self.process = subprocess.Popen(
            [jweft_command(), *map(str, words)],
            env={**os.environ, "TERM": "xterm", "NO_COLOR": "", **(env or {})},
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def until(self, pattern):
        """What the terminal shows, up to the end of the next match."""
        while not (found := re.search(pattern.encode(), self._unread)):
            ready = select.select([self._ours], [], [], PATIENCE)[0]
            assert ready, f"no {pattern!r} after {self._unread[-2000:]!r}"
            self._unread += os.read(self._ours, 1 << 16)
        shown, self._unread = self._unread[: found.end()], self._unread[found.end() :]
        return shown.decode(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
