"""Runs our functions before and after gdb's own commands, for which it has no events."""

from __future__ import annotations

from typing import Callable

import gdb

from . import target

_actions: dict[str, Callable[[], None]] = {}


def add(kind: str, command: str, action: Callable[[], None]) -> None:
    """Sets the `hook` or the `hookpost` of a command, unless the user has one there."""
    *prefix, word = command.split()
    name = " ".join([*prefix, f"{kind}-{word}"])
    if name not in _actions and not _user_command(name):
        call = f"__import__('sys').modules[{__name__!r}].run({name!r})"
        gdb.execute(f"define {name}\npython {call}\nend")
    _actions[name] = action


def run(name: str) -> None:
    _actions[name]()


def is_ours(name: str) -> bool:
    return __name__ in _user_command(name)


def _user_command(name: str) -> str:
    """The body of one of the user's commands; empty if there is none."""
    # A command that failed here, even if caught, would make a `run` in progress return at once.
    listing = target.output_of("show user")
    return listing.partition(f'User command "{name}"')[2].partition('User command "')[0]
