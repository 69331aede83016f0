"""Loads jweft into the debugger that runs this file.

gdb:   source /path/to/load_jweft.py
lldb:  command script import /path/to/load_jweft.py
"""


def _load_jweft(plugin: str, *arguments: object) -> None:
    """Imports all that the plugin will ever need, and nothing from the current directory."""
    # gdb runs this file in the user's namespace, so nothing is imported at the top.
    import os
    import sys

    # lldb has "." on the path, and the standard library tries modules that Linux lacks, like `nt`.
    path = sys.path
    sys.path = [folder for folder in path if os.path.isabs(folder)]
    try:
        import importlib.util

        # By its path, since a debugger's Python is seldom the one that pip used.
        if "jweft" not in sys.modules:
            file = os.path.join(os.path.dirname(os.path.abspath(__file__)), "__init__.py")
            spec = importlib.util.spec_from_file_location("jweft", file)
            assert spec and spec.loader
            sys.modules["jweft"] = package = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(package)
            except BaseException:
                del sys.modules["jweft"]
                raise
        importlib.import_module("jweft._api")
        importlib.import_module(f"jweft.{plugin}").register(*arguments)
    finally:
        sys.path = path
        # The user's own scripts find their modules as they do without jweft.
        sys.path_importer_cache.pop(".", None)


def __lldb_init_module(debugger: object, _namespace: object) -> None:
    _load_jweft("_lldb_plugin", debugger)


if __name__ == "__main__":
    try:
        _load_jweft("_gdb_plugin")
    except Exception as _error:
        # An exception would end the user's init file at our line.
        print(f"jweft cannot load: {_error}", file=__import__("sys").stderr)
