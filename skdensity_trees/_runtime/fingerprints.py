"""Digests of the code and constants that are compiled into a kernel.

They are computed from the objects that numba would compile, not from source files, which may have
changed since import. Docstrings, comments, line numbers and file names do not affect them.
"""

import dis
import hashlib
import inspect
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

DIGEST_LENGTH = 16

_PACKAGE = __name__.partition(".")[0]
_LITERAL_TYPES = (int, float, str, bytes, slice, np.dtype, type(None), type(...))
_ATTRIBUTE_INSTRUCTIONS = ("LOAD_ATTR", "EXTENDED_ARG")


def compute_digest(data: bytes) -> str:
    """Return the first `DIGEST_LENGTH` hexadecimal digits of the SHA-256 of `data`."""
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


def describe_code(*roots: Any) -> str:
    """Return a text that determines `roots` and all of this package that they refer to."""
    return "\n".join(_describe_value(roots, set()))


def _describe_value(value: Any, visited: set[Any]) -> Iterator[str]:
    if isinstance(value, np.ndarray | np.generic):
        yield f"{value.dtype} {value.shape} {compute_digest(value.tobytes())}"
    elif isinstance(value, _LITERAL_TYPES):
        yield repr(value)
    elif isinstance(value, tuple):
        yield f"{type(value).__name__} {getattr(value, '_fields', len(value))}"
        for element in value:
            yield from _describe_value(element, visited)
    elif isinstance(value, set | frozenset):
        yield from _describe_value(tuple(sorted(value)), visited)
    elif isinstance(value, dict):
        yield from _describe_value(tuple(value.items()), visited)
    elif isinstance(value, Dispatcher):
        parts = (value.targetoptions, value._compiler.pipeline_class, value.py_func)
        yield from _describe_value(parts, visited)
    elif isinstance(value, _Intrinsic):
        yield from _describe_value(inspect.unwrap(value), visited)
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif callable(value):
        yield from _describe_definition(value, visited)
    else:
        raise TypeError(f"Compiled code refers to {value!r}, whose type has no fingerprint.")


def _describe_definition(definition: Any, visited: set[Any]) -> Iterator[str]:
    """Describe a function or class: by its name alone if it belongs to another library."""
    module_name = getattr(definition, "__module__", None) or ""
    yield f"{module_name}.{definition.__name__}"
    if definition in visited or not _is_in_package(module_name):
        return
    visited.add(definition)
    if isinstance(definition, FunctionType):
        yield from _describe_function(definition, visited)
    elif hasattr(definition, "_fields"):
        # Compiled code can construct a named tuple, but cannot call its methods.
        yield from _describe_value((definition._fields, definition._field_defaults), visited)
    else:
        members = {name: member for name, member in vars(definition).items() if callable(member)}
        members.pop("__annotate_func__", None)
        yield from _describe_value((definition.__bases__, members), visited)


def _describe_function(function: FunctionType, visited: set[Any]) -> Iterator[str]:
    instructions, global_paths = _disassemble(function.__code__)
    yield instructions
    captured = tuple(cell.cell_contents for cell in function.__closure__ or ())
    yield from _describe_value((function.__defaults__, captured), visited)
    for name, *attributes in global_paths:
        value = function.__globals__.get(name)  # None for a builtin.
        while attributes and isinstance(value, ModuleType) and _is_in_package(value.__name__):
            value = getattr(value, attributes.pop(0))
        yield from _describe_value(value, visited)


@cache
def _disassemble(code: CodeType) -> tuple[str, tuple[tuple[str, ...], ...]]:
    """Return the instructions of `code`, and each global name with the attributes read from it."""
    lines = [repr(code.co_varnames[: code.co_argcount])]
    paths: list[tuple[str, ...]] = []
    is_in_path = False
    for instruction in dis.get_instructions(code):
        name = instruction.opname
        argument = instruction.argval  # A constant's value: a docstring would shift its index.
        is_in_path = name == "LOAD_GLOBAL" or (is_in_path and name in _ATTRIBUTE_INSTRUCTIONS)
        if name == "LOAD_GLOBAL":
            paths.append((argument,))
        elif name == "LOAD_ATTR" and is_in_path:
            paths[-1] += (argument,)
        elif isinstance(argument, CodeType):
            argument, nested_paths = _disassemble(argument)
            paths.extend(nested_paths)
        elif isinstance(argument, frozenset):
            argument = sorted(argument)
        lines.append(f"{name} {argument!r}")
    return "\n".join(lines), tuple(dict.fromkeys(paths))


def _is_in_package(module_name: str) -> bool:
    return module_name.partition(".")[0] == _PACKAGE
