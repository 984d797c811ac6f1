import sys
from types import ModuleType

import numba
import pytest

from skdensity_trees._runtime import caching, compiling, kernels

MODULE_HEADER = """
from typing import NamedTuple
import numpy as np
from numba import types
from numba.extending import intrinsic, register_jitable
from skdensity_trees._runtime.compiling import formula, inlined, kernel, routine, summation
from skdensity_trees._runtime.signatures import Matrix, Mutable, Vector
"""


@pytest.fixture
def import_source(tmp_path, monkeypatch):
    """Return a function that runs source as a new module of the package, as a new process would.

    Its kernels are cached in the `package` and `user` directories of `tmp_path`.
    """
    monkeypatch.setattr(compiling, "KERNELS", {})
    monkeypatch.setattr(caching, "PACKAGE_DIRECTORY", tmp_path / "package")
    monkeypatch.setattr(caching, "user_cache_dir", lambda *_: tmp_path / "user")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    numba.config.reload_config()
    kernels._log_compilation_once.cache_clear()

    def import_source(source, name="probe"):
        module = ModuleType(f"skdensity_trees.{name}")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(MODULE_HEADER + source, vars(module))
        return module

    return import_source
