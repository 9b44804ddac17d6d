"""Python runs this as it starts under `warpsift run`, in place of any module of the same name."""

import importlib.machinery
import importlib.util
import os
import sys

# The one that this hides lies further down the path.
_later = sys.path[sys.path.index(os.path.dirname(__file__)) + 1 :]
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", _later)
if _hidden and _hidden.loader:
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))

# A program may start any interpreter, and the hooks are not written for an older one.
if sys.hexversion >= 0x30B0000:
    from warpsift_hooks import frameworks

    frameworks.install()
