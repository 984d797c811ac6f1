"""The dispatcher of a kernel, which loads the machine code of its one declared signature."""

import logging
import pickle
import warnings
from functools import cache, cached_property
from typing import Any

import numba
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from .caching import list_cache_directories, make_file_name, read_cached, write_cached
from .fingerprints import compute_digest, describe_code
from .signatures import describe_type, get_parameter_types, is_assignable
from .targets import Target, get_host_target, list_portable_targets

KERNELS: dict[str, Kernel] = {}
"""Every kernel that has been imported, by its `name`."""


class UndeclaredSignatureWarning(RuntimeWarning):
    """A kernel was called with arguments that do not match its annotations."""


class Kernel(CPUDispatcher):
    """A function that Python calls, compiled for the types that its annotations declare."""

    @property
    def name(self) -> str:
        """The kernel's qualified name within the package."""
        return f"{self.__module__}.{self.__name__}".removeprefix("skdensity_trees.")

    @cached_property
    def parameter_types(self) -> tuple[Any, ...]:
        return get_parameter_types(self.py_func)

    def describe(self) -> str:
        """Return a text that determines the kernel's code, its signature and its file format."""
        signature = tuple(map(describe_type, self.parameter_types))
        return describe_code(self, signature, _serialize_result)

    def get_file_name(self, target: Target) -> str:
        """Return the name of the file that holds the kernel's machine code for `target`."""
        return make_file_name(self.name, compute_digest(self.describe().encode()), target)

    def compile_payload(self) -> bytes:
        """Compile the declared signature for the host's target, and serialize the result."""
        return _serialize_result(self._compile_declared())

    def _compile_for_args(self, *arguments: Any) -> Any:
        """Return the entry point for argument types that numba has not seen in this process."""
        actual_types = tuple(map(self.typeof_pyval, arguments))
        if not all(map(is_assignable, actual_types, self.parameter_types, strict=True)):
            self._warn_undeclared(actual_types)
            return super()._compile_for_args(*arguments)
        with global_compiler_lock:
            if self.parameter_types not in self.overloads:
                self.add_overload(self._load() or self._compile_on_demand())
            result = self.overloads[self.parameter_types]
            # Later calls with these types are then dispatched by numba's C code alone. Another
            # thread may have registered them, and a second registration would be ambiguous.
            if actual_types not in self.overloads:
                self._insert([actual._code for actual in actual_types], result.entry_point, False)
                self.overloads[actual_types] = result
        return result.entry_point

    def _load(self) -> CompileResult | None:
        code_digest = compute_digest(self.describe().encode())
        for target in (get_host_target(), *list_portable_targets()):
            if payload := read_cached(make_file_name(self.name, code_digest, target)):
                # Loading needs numba's memory allocator, but none of its slow compiler imports.
                rtsys.initialize(self.targetctx)
                return CompileResult._rebuild(self.targetctx, *pickle.loads(payload))
        return None

    def _compile_on_demand(self) -> CompileResult:
        _log_compilation_once()
        result = self._compile_declared()
        file_name = self.get_file_name(get_host_target())
        write_cached(file_name, _serialize_result(result), list_cache_directories())
        return result

    def _compile_declared(self) -> CompileResult:
        if numba.config.DISABLE_JIT:
            raise RuntimeError(
                f"skdensity_trees must compile {self.name}, which NUMBA_DISABLE_JIT=1 prevents. "
                "Its kernels cannot run as Python code, so unset NUMBA_DISABLE_JIT."
            )
        with global_compiler_lock:
            return self._compiler.compile(self.parameter_types, None)

    def _warn_undeclared(self, actual_types: tuple[Any, ...]) -> None:
        mismatches = "; ".join(
            f"{name} is {describe_type(actual)}, declared {describe_type(declared)}"
            for name, actual, declared in zip(
                self._compiler.pysig.parameters, actual_types, self.parameter_types, strict=True
            )
            if not is_assignable(actual, declared)
        )
        message = f"Compiling {self.name} for an undeclared signature: {mismatches}."
        warnings.warn(message, UndeclaredSignatureWarning, stacklevel=3)


def _serialize_result(result: CompileResult) -> bytes:
    # The type annotation is a listing of the source, with the paths of the build machine.
    return dumps(result._replace(type_annotation=None)._reduce())


@cache
def _log_compilation_once() -> None:
    logging.getLogger("skdensity_trees").warning(
        "skdensity_trees is compiling kernels on demand: no stored machine code matches this "
        "source, numba %s and processor %s. `python -m skdensity_trees.precompile` compiles all.",
        numba.__version__,
        get_host_target().cpu_name,
    )
