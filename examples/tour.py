"""The gdb session of scripts/demo. It also shows the Python API at work inside a debugger."""

import gdb

import jweft


def show(command: str) -> None:
    print(f"\n(gdb) {command}")
    gdb.execute(command)


def tour(pid: int) -> None:
    """Looks into Bank.java, and ends it."""
    gdb.execute("set print thread-events off")
    gdb.execute("set print inferior-events off")
    gdb.execute(f"attach {pid}", to_string=True)
    try:
        pinned = next(it for it in jweft.current().threads() if it.name == "exchange-rates")
        show("vthreads --limit 4")
        show("vthreads --group --limit 1")
        show(f"cstack {pinned.address:#x}")
        show("nmt-stacks")
        show("vthreads why")
    finally:
        gdb.execute("kill", to_string=True)
