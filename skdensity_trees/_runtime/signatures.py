"""The annotations that declare a kernel's signature, and their numba types.

An array is C-contiguous, and read-only unless it is wrapped in `Mutable`. A read-only parameter
also accepts a writable array, so that one signature serves both. To a type checker, every array
annotation is `np.ndarray`.
"""

import inspect
from collections.abc import Callable
from typing import Any, get_args, get_origin

import numba
import numpy as np
from numba import types

type Vector[Scalar] = np.ndarray
type Matrix[Scalar] = np.ndarray
type Array3D[Scalar] = np.ndarray
type Array4D[Scalar] = np.ndarray
type Mutable[Value] = Value
"""An array that compiled code writes to, or a named tuple in which it may write to every array."""

_DIMENSION_COUNTS: dict[Any, int] = {Vector: 1, Matrix: 2, Array3D: 3, Array4D: 4}
_SCALAR_TYPES = (int, float, np.number)


def get_parameter_types(function: Callable[..., Any]) -> tuple[types.Type, ...]:
    """Return the numba type that the annotation of each parameter of `function` declares."""
    return tuple(
        _convert_annotation(parameter.annotation, f"{function.__name__}({name})", is_mutable=False)
        for name, parameter in inspect.signature(function).parameters.items()
    )


def _convert_annotation(annotation: Any, path: str, *, is_mutable: bool) -> types.Type:
    """Return the numba type of `annotation`. `path` names the parameter or field in errors."""
    origin = get_origin(annotation)
    if origin is Mutable:
        return _convert_annotation(get_args(annotation)[0], path, is_mutable=True)
    if origin in _DIMENSION_COUNTS:
        dtype = numba.from_dtype(np.dtype(get_args(annotation)[0]))
        return types.Array(dtype, _DIMENSION_COUNTS[origin], "C", readonly=not is_mutable)
    if hasattr(annotation, "_fields"):
        field_types = [
            _convert_annotation(field_annotation, f"{path}.{name}", is_mutable=is_mutable)
            for name, field_annotation in annotation.__annotations__.items()
        ]
        return types.BaseTuple.from_types(field_types, annotation)
    if isinstance(annotation, type) and issubclass(annotation, _SCALAR_TYPES):
        return numba.from_dtype(np.dtype(annotation))
    raise TypeError(
        f"{path} is annotated {annotation!r}. A kernel takes scalars, arrays annotated as in "
        "Vector[float] or Mutable[Matrix[np.uint8]], and named tuples of those."
    )


def is_assignable(actual: types.Type, declared: types.Type) -> bool:
    """Return whether machine code for the `declared` type can take a value of the `actual` one."""
    if isinstance(declared, types.Array):
        return actual in (declared, declared.copy(readonly=False))
    if isinstance(declared, types.BaseNamedTuple):
        is_same_class = getattr(actual, "instance_class", None) is declared.instance_class
        return is_same_class and all(map(is_assignable, actual.types, declared.types, strict=True))
    # A scalar is converted by value when it is unboxed.
    if isinstance(declared, types.Float):
        return isinstance(actual, types.Float | types.Integer)
    return isinstance(actual, type(declared))


def describe_type(numba_type: types.Type) -> str:
    """Return the name of a numba type. Unlike `str`, this includes a named tuple's field names."""
    if not isinstance(numba_type, types.BaseNamedTuple):
        return str(numba_type)
    fields = zip(numba_type.fields, map(describe_type, numba_type.types), strict=True)
    tuple_class = numba_type.instance_class
    return f"{tuple_class.__module__}.{tuple_class.__name__}({', '.join(map(': '.join, fields))})"
