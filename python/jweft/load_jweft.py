"""Loads jweft into the debugger that runs this file.

gdb:   source /path/to/load_jweft.py
lldb:  command script import /path/to/load_jweft.py
"""


def _load_jweft(plugin: str, *arguments: object) -> None:
    """Imports the package by its path: a debugger's Python is seldom the one that pip used."""
    # gdb runs this file in the user's namespace, so nothing is imported at the top.
    import importlib
    import importlib.util
    import os
    import sys

    if "jweft" not in sys.modules:
        path = os.path.join(os.path.dirname(os.path.abspath(__file__)), "__init__.py")
        spec = importlib.util.spec_from_file_location("jweft", path)
        assert spec and spec.loader
        sys.modules["jweft"] = package = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(package)
        except BaseException:
            del sys.modules["jweft"]
            raise
    importlib.import_module(f"jweft.{plugin}").register(*arguments)


def __lldb_init_module(debugger: object, _namespace: object) -> None:
    _load_jweft("_lldb_plugin", debugger)


if __name__ == "__main__":
    _load_jweft("_gdb_plugin")
