"""Checks on the tables, variables and states that users give."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

MAX_TABLE_CELLS = 2**26
"""The most cells in any one table: 512 MB."""

type Domain = dict[Hashable, int]
"""Variables in order, each with its number of states."""


def check_size(shape: Iterable[int], advice: str = "") -> None:
    n_cells = math.prod(shape)
    if n_cells > MAX_TABLE_CELLS:
        raise ValueError(
            f"A table of 2^{math.log2(n_cells):.1f} cells is past the limit of "
            f"2^{math.log2(MAX_TABLE_CELLS):.0f}. {advice}".strip()
        )


def check_table(
    table: ArrayLike, variables: Iterable[Hashable] | None
) -> tuple[np.ndarray, Domain]:
    """A private copy of the table, and its variables. Those not named are numbered."""
    given = np.asarray(table)
    check_size(given.shape)
    if given.dtype.kind not in "biufO":
        raise TypeError(f"A table must hold real numbers, not {given.dtype}.")
    cells = np.array(given, np.float64, order="C")
    if cells.size == 0:
        raise ValueError(f"Every variable needs a state, but the table has shape {cells.shape}.")
    lowest = cells.min()
    if math.isnan(lowest) or math.isinf(cells.max()):
        raise ValueError("The table holds NaN or infinity.")
    if lowest < 0:
        raise ValueError(f"The table holds a negative number, {lowest}.")
    names = list(range(cells.ndim) if variables is None else variables)
    if len(names) != cells.ndim:
        raise ValueError(f"The table has {cells.ndim} axes, but the variables are {names}.")
    check_distinct(names)
    return cells, dict(zip(names, cells.shape, strict=True))


def check_distinct(names: list[Hashable]) -> None:
    if len(set(names)) < len(names):
        raise ValueError(f"A variable is named twice in {names}.")


def check_variables(variables: Any, domain: Domain) -> list[Hashable]:
    """One known variable or several, as a list. A tuple that names a variable is that one."""
    is_one = isinstance(variables, str) or not isinstance(variables, Iterable)
    if isinstance(variables, tuple) and variables in domain:
        is_one = True
    names = [variables] if is_one else list(variables)
    for name in names:
        if name not in domain:
            raise ValueError(f"There is no variable {name!r}.")
    check_distinct(names)
    return names


def check_states(states: ArrayLike, variable: Hashable, n_states: int) -> np.ndarray:
    """The states as an array that can index a table."""
    array = np.asarray(states)
    if array.size and array.dtype.kind not in "biu":
        raise TypeError(f"The states of {variable!r} must be integers, not {array.dtype}.")
    if array.size and not 0 <= array.min() <= array.max() < n_states:
        raise ValueError(f"The states of {variable!r} must be from 0 to {n_states - 1}.")
    return array if array.dtype.kind in "iu" else array.astype(np.intp)


def merge_domains(domains: Iterable[Mapping[Hashable, int]]) -> Domain:
    """All the variables, in order of first appearance."""
    merged: Domain = {}
    for domain in domains:
        for variable, n_states in domain.items():
            if merged.setdefault(variable, n_states) != n_states:
                raise ValueError(
                    f"{variable!r} has {merged[variable]} states in one place "
                    f"and {n_states} in another."
                )
    return merged
