"""One tree as a pgmpy network."""

import re
from collections.abc import Sequence
from typing import Any

from .._circuit.networks import networks_of
from .._estimators.tree_mixture import TreeMixtureDensity
from .._runtime.extras import import_extra
from ._arguments import check_component, check_fitted
from ._names import column_name

_SIGNS = str.maketrans({"<": "lt ", "≤": "le ", ">": "gt ", "≥": "ge "})
# pgmpy's reader looks for these anywhere in a file, even within a name.
_BIF_KEYWORDS = re.compile("network|variable|probability|property|table|default")


def to_pgmpy(
    density: TreeMixtureDensity, component: int | None = None, *, bif_names: bool = False
) -> Any:
    """One tree as a Bayesian network of pgmpy, with the same probabilities.

    A state is a label, the range of a bin, or ``"other"`` for all the pooled labels. The network
    does not hold the distribution within a bin or within ``"other"``.

    Parameters
    ----------
    density : TreeMixtureDensity
        A fitted single tree, or a mixture together with `component`.
    component : int, default=None
        The tree's position in ``weights_``.
    bif_names : bool, default=False
        Rewrite names as distinct words of letters, digits and ``_.-``. BIF has no quoting, so
        other names do not survive ``network.save("tree.bif")``.

    Returns
    -------
    network : pgmpy.models.DiscreteBayesianNetwork
        Its variables are the columns, by name; without names, ``"x0"``, ``"x1"``, ...
    """
    network = import_extra("pgmpy.models", "pgmpy", "to_pgmpy").DiscreteBayesianNetwork()
    from pgmpy.factors.discrete import TabularCPD

    check_fitted(density, TreeMixtureDensity)
    density._require_bins("to_pgmpy")
    if component is None and density.n_components_ > 1:
        raise ValueError(
            f"A mixture of {density.n_components_} trees is not one tree. Choose one with "
            "component, or fit with strategy='chow_liu'."
        )
    trees, tree = networks_of(density._circuit), check_component(density, component)
    encoder = density._encoder
    names: Sequence[Any] = encoder.layout.names or [
        column_name(encoder, column) for column in range(density.n_features_in_)
    ]
    states: list[list[Any]] = [codec.state_names() for codec in encoder.codecs]
    if bif_names:
        names, states = _bif_words(names), [_bif_words(each) for each in states]

    network.add_nodes_from(names)
    for factor in trees.factors(tree):
        family, probabilities = trees.factor(factor)
        *parents, own = family
        network.add_edges_from([(names[parent], names[own]) for parent in parents])
        table = TabularCPD(
            names[own],
            len(states[own]),
            probabilities.reshape(-1, len(states[own])).T,
            evidence=[names[parent] for parent in parents],
            evidence_card=[len(states[parent]) for parent in parents],
            state_names={names[column]: states[column] for column in family},
        )
        network.add_cpds(table)
    return network


def _bif_words(names: Sequence[object]) -> list[str]:
    words: dict[str, str] = {}  # by lower case, since the reader may ignore case
    for name in names:
        word = "_".join(re.findall(r"[A-Za-z0-9.-]+", str(name).translate(_SIGNS))) or "unnamed"
        word = stem = _BIF_KEYWORDS.sub(lambda keyword: keyword[0].capitalize(), word)
        copies = 1
        while word.lower() in words:
            copies += 1
            word = f"{stem}_{copies}"
        words[word.lower()] = word
    return list(words.values())
