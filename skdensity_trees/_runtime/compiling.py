"""The decorators for compiled loops."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.registry import CPUDispatcher

from .kernels import KERNELS, Kernel
from .pipelines import KernelCompiler, RoutineCompiler

# Division is unchecked and may fuse with addition, which lets loops use vector instructions.
# The other fastmath flags would break tests for NaN and infinity.
_OPTIONS: dict[str, Any] = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}
_INNER = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Register a function that Python calls. Its annotations declare its one signature."""
    dispatcher: Any = Kernel(function, targetoptions=_OPTIONS, pipeline_class=KernelCompiler)
    KERNELS[dispatcher.name] = dispatcher
    return dispatcher


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only compiled code calls, and that allocates nothing.

    It counts no references, which for a tuple of arrays would cost more than a short call. So
    it must return no array to a kernel, which would release it once too often.
    """
    return _make_routine(function, _INNER)


def summation[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a routine whose sums may be taken in any order, and so in vectors."""
    return _make_routine(function, _INNER | {"fastmath": {"contract", "reassoc"}})


def formula[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a short routine into its callers, so that their loops can be vectorised."""
    return _make_routine(function, _INNER | {"forceinline": True})


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A formula that numba pastes into its callers before compiling them.

    It may return a view of an array, and it is not first compiled on its own, which is slow if it
    takes large tuples.
    """
    return _make_routine(function, _OPTIONS | {"inline": "always"})


def _make_routine(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return _Routine(function, targetoptions=options, pipeline_class=RoutineCompiler)


class _Routine(CPUDispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # numba would compile the routine again for each constant that a caller passes.
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)
