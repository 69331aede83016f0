"""As much of a Java debugger as it takes to suspend a test's JVM and to set breakpoints in it."""

import re
import socket
import struct

from harness import wait_until
from harness.tools import PATIENCE

HANDSHAKE = b"JDWP-Handshake"
# Commands, as (set, number).
CLASSES_BY_SIGNATURE, SUSPEND, RESUME = (1, 2), (1, 8), (1, 9)
METHODS, LINE_TABLE, SET_EVENT = (2, 5), (6, 1), (15, 1)
BREAKPOINT_EVENT, LOCATION_ONLY, CLASS_TAG, REPLY = 2, 7, 1, 0x80
# What an event suspends.
EVENT_THREAD, ALL_THREADS = 1, 2


def agent(suspend="n"):
    """The JVM's flag that makes it listen on a free loopback port."""
    return f"-agentlib:jdwp=transport=dt_socket,server=y,suspend={suspend},address=127.0.0.1:0"


class Debugger:
    """A connection to a JVM that was started with `agent()`. It takes every id to be 8 bytes."""

    def __init__(self, jvm):
        port = wait_until(
            lambda: re.search(r"at address: (\d+)", "".join(jvm.output)), "the agent listens"
        )
        self._socket = socket.create_connection(("127.0.0.1", int(port[1])), PATIENCE)
        self._input = self._socket.makefile("rb")
        self._socket.sendall(HANDSHAKE)
        assert self._input.read(len(HANDSHAKE)) == HANDSHAKE

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._input.close()
        self._socket.close()

    def call(self, command, data=b""):
        self._socket.sendall(struct.pack(">IIBBB", 11 + len(data), 1, 0, *command) + data)
        while True:
            is_reply, error, body = self._packet()
            if is_reply:
                assert error == 0, f"JDWP error {error}"
                return body

    def break_at(self, class_name, method_name, line, policy):
        signature = f"L{class_name};".encode()
        found = self.call(CLASSES_BY_SIGNATURE, struct.pack(">I", len(signature)) + signature)
        class_id = found[5:13]
        methods = self.call(METHODS, class_id)
        at = methods.index(struct.pack(">I", len(method_name)) + method_name.encode())
        method = class_id + methods[at - 8 : at]
        lines = struct.iter_unpack(">qi", self.call(LINE_TABLE, method)[20:])
        index = min(index for index, number in lines if number == line)
        request = struct.pack(">BBIBB", BREAKPOINT_EVENT, policy, 1, LOCATION_ONLY, CLASS_TAG)
        self.call(SET_EVENT, request + method + struct.pack(">q", index))

    def await_event(self):
        """Returns once a breakpoint has been hit, and its threads are suspended."""
        while True:
            is_reply, _, body = self._packet()
            if not is_reply and body[5] == BREAKPOINT_EVENT:
                return

    def _packet(self):
        length, _, flags, error = struct.unpack(">IIBH", self._input.read(11))
        return flags == REPLY, error, self._input.read(length - 11)
