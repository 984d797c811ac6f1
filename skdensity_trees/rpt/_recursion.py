"""Recursion that Python's stack does not limit.

A recursive function is written as a generator: ``result = yield f(x)`` for ``result = f(x)``.
"""

from collections.abc import Generator
from typing import Any

type Call[Result] = Generator[Any, Result, Result]


def run[Result](call: Call[Result]) -> Result:
    """The result of a call, with the calls that it yields kept on a list."""
    stack = [call]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as returned:
            stack.pop()
            result = returned.value
    return result
