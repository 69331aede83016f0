"""Keeps lldb's Python out of the current directory until the plugin has loaded.

lldb puts "." on `sys.path`, and the standard library tries modules that Linux lacks, such as `org`,
before any script can run. So `jweft lldb` puts this folder first on PYTHONPATH.
"""

import os
import sys

# Python skips an entry of its path that has no finder. `load_jweft.py` removes this again.
sys.path_importer_cache["."] = None

# Programs that lldb starts get the user's own environment.
_folder, _, _rest = os.environ.pop("PYTHONPATH").partition(os.pathsep)
if _rest:
    os.environ["PYTHONPATH"] = _rest
sys.path.remove(_folder)

# This file hides the system's own, which runs next. Python expects an ImportError if there is none.
del sys.modules[__name__]
__import__(__name__)
