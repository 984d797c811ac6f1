"""A Bayesian network as a List of factorised tables."""

import graphlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.extras import import_extra
from ._checks import check_variables
from ._elimination import total
from ._factorize import check_thresholds, factorize
from ._nodes import List, Node, Potential, published

# Published networks round their tables to a few digits.
_SUM_TOLERANCE = 0.01


class BayesianNetwork:
    """A Bayesian network that answers queries by variable elimination on trees.

    Parameters
    ----------
    tables : mapping
        For each variable, ``(parents, table)``. The table has an axis for each parent, and a
        last one for the variable, along which it sums to 1.
    states : mapping, optional
        The names of a variable's states. By default they are 0, 1, ...
    delta : float from 0 to 1, default=0
        As in `factorize`. At 0 the answers are exact; above it the trees are smaller.

    Attributes
    ----------
    parents, states : dict
        A tuple for each variable.
    factors : dict
        The tree of each variable's table. A table that `factorize` cannot shrink stays whole.
    tree : List
        The product of the factors.

    Examples
    --------
    >>> network = BayesianNetwork(
    ...     {"rain": ([], [0.8, 0.2]), "grass": (["rain"], [[0.75, 0.25], [0.0, 1.0]])},
    ...     states={"grass": ["dry", "wet"]},
    ... )
    >>> network.query("grass")
    array([0.6, 0.4])
    >>> network.query("rain", given={"grass": "wet"})
    array([0.5, 0.5])
    """

    def __init__(
        self,
        tables: Mapping[Any, tuple[Sequence[Hashable], ArrayLike]],
        *,
        states: Mapping[Any, Sequence[Hashable]] | None = None,
        delta: float = 0.0,
    ) -> None:
        check_thresholds(delta, None)
        self.delta = delta
        self.parents = {name: tuple(parents) for name, (parents, _) in tables.items()}
        _check_graph(self.parents)
        self.factors = {
            name: _factor(name, self.parents[name], table, delta)
            for name, (_, table) in tables.items()
        }
        n_states = {name: factor.shape[-1] for name, factor in self.factors.items()}
        self.tree = List(self.factors.values()).over(n_states)
        self.states: dict[Hashable, tuple[Hashable, ...]] = {
            name: tuple(range(count)) for name, count in n_states.items()
        }
        named = {name: tuple(labels) for name, labels in (states or {}).items()}
        for name in check_variables(list(named), n_states):
            if not len(named[name]) == len(set(named[name])) == n_states[name]:
                raise ValueError(
                    f"{name!r} needs {n_states[name]} distinct state names, not {named[name]}."
                )
        self.states.update(named)

    @classmethod
    def from_pgmpy(cls, model: Any, *, delta: float = 0.0) -> Self:
        """The network of a ``pgmpy.models.DiscreteBayesianNetwork``, with its state names."""
        models = import_extra("pgmpy.models", "pgmpy", "from_pgmpy")
        if not isinstance(model, models.DiscreteBayesianNetwork):
            raise TypeError(f"Expected a DiscreteBayesianNetwork, not {type(model).__name__}.")
        model.check_model()
        cpds = {cpd.variable: cpd for cpd in model.get_cpds()}
        return cls(
            {
                name: (cpd.variables[1:], np.moveaxis(cpd.values, 0, -1))
                for name, cpd in cpds.items()
            },
            states={name: cpd.state_names[name] for name, cpd in cpds.items()},
            delta=delta,
        )

    @property
    def size(self) -> int:
        """How many numbers the trees store."""
        return self.tree.size

    def query(self, variables: Any, given: Mapping[Any, Hashable] | None = None) -> np.ndarray:
        """The joint distribution of some variables, given the states of others.

        Parameters
        ----------
        variables : hashable, or list of hashable
        given : mapping, optional
            The name of the state of each observed variable.

        Returns
        -------
        ndarray
            It has an axis for each of `variables`, with the states in the order of `states`.
        """
        return self.posterior(variables, given).to_table()

    def posterior(self, variables: Any, given: Mapping[Any, Hashable] | None = None) -> Node:
        """As `query`, but as a tree, which may span more variables than a table could."""
        n_states = self.tree._domain
        asked = {name: n_states[name] for name in check_variables(variables, n_states)}
        observed = self._positions(given or {})
        for name in asked:
            if name in observed:
                raise ValueError(f"{name!r} is both asked for and given.")
        # The table of any other variable would sum to 1.
        needed = self._with_ancestors([*asked, *observed])
        hidden = [name for name in needed if name not in asked and name not in observed]
        joint = List(self.factors[name] for name in needed).restrict(observed).marginalize(hidden)
        mass = total(joint)
        if mass.is_zero:
            raise ValueError(f"The given states have probability 0: {given}.")
        return (joint * published(mass.power(-1))).over(asked)

    def __repr__(self) -> str:
        return f"<BayesianNetwork of {len(self.factors)} variables, size {self.size}>"

    def _positions(self, given: Mapping[Any, Hashable]) -> dict[Hashable, int]:
        positions = {}
        for name in check_variables(list(given), self.tree._domain):
            labels = self.states[name]
            if given[name] not in labels:
                raise ValueError(f"{name!r} has no state {given[name]!r}, only {list(labels)}.")
            positions[name] = labels.index(given[name])
        return positions

    def _with_ancestors(self, names: Iterable[Hashable]) -> list[Hashable]:
        found = list(names)
        seen = set(found)
        for name in found:
            new = [parent for parent in self.parents[name] if parent not in seen]
            seen.update(new)
            found.extend(new)
        return found


def _check_graph(parents: dict[Hashable, tuple[Hashable, ...]]) -> None:
    for name, own in parents.items():
        for parent in own:
            if parent not in parents:
                raise ValueError(f"{parent!r} is a parent of {name!r}, but has no table.")
    try:
        graphlib.TopologicalSorter(parents).prepare()
    except graphlib.CycleError as error:
        raise ValueError(f"The network has a cycle: {error.args[1]}.") from None


def _factor(name: Hashable, parents: tuple[Hashable, ...], table: ArrayLike, delta: float) -> Node:
    try:
        whole = Potential(table, [*parents, name])
    except ValueError as error:
        raise ValueError(f"In the table of {name!r}: {error}") from None
    if np.abs(whole.table.sum(axis=-1) - 1).max() > _SUM_TOLERANCE:
        raise ValueError(f"The table of {name!r} does not sum to 1 along its last axis.")
    tree = factorize(whole.table, delta=delta, variables=whole.variables)
    return tree if tree.size < whole.size else whole
