"""`RPTDensity`."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from .. import rpt
from .._circuit.structure import Circuit
from .._circuit.to_rpt import to_rpt
from .._learners import defaults
from .._learners.bayesian_network import NetworkSettings
from .._learners.cutset import RPTSettings, learn_rpt
from .._learners.smoothing import Smoothing
from .._learners.special_cases import fit_unless_outraced
from .._saving.estimators import savable
from .._statistics.cliques import MAX_CLIQUE_CELLS
from .._statistics.rows import Rows
from .base import BaseDensity
from .shared_docs import with_shared_docs
from .validation import Seed, check_choice, check_model_size, check_real, check_whole, real_or_auto


@savable
@with_shared_docs
class RPTDensity(BaseDensity):
    """A recursive probability tree, learned from rows.

    Independent groups of columns become a List of factors. A column that changes how the others
    relate becomes a Split. What remains is a leaf: a Bayesian network, found by local search.

    Parameters
    ----------
    delta : float or "auto", default="auto"
        Cano et al.'s δ, from 0 to 1: the share of the largest possible information that a link,
        a further parent or a Split must reach. Larger values give smaller models; search from
        1e-4 to 1e-1 on a log scale. ``"auto"`` is 0, which leaves the decisions to the scores
        that guard against overfitting.
    max_parents : int, default=6
        The most parents of a column in a leaf, up to 8. A table with several parents also has
        at most 4,096 cells.
    max_clique_size : int, default=32768
        The most cells in a clique of a leaf's junction tree, up to 2**20; a clique of two columns
        may have more. Raising it fits densely connected columns better, and slows the queries that
        sum columns out.
    max_depth : int, default=None
        The most Splits from the root to a leaf.
    splitter : {"best", "random"}, default="best"
        ``"best"`` tries the column with the most information in its links. ``"random"`` draws a
        column with odds that follow that information, which gives varied trees for averaging.
        Either way, a Split stays only if it predicts held-out rows better.
    smoothing : float or "auto", default="auto"
        The rows' worth by which each distribution is drawn toward the one with a parent fewer.
        Above 0, a branch also borrows from the rows outside it. ``"auto"`` is chosen for each
        table on rows that are left out. 0 is maximum likelihood, which may score ``-inf``.
    min_samples_leaf : float, default=20
        The fewest rows on each side of a Split.
    {shared parameters}

    Attributes
    ----------
    delta_ : float
        The δ that was used.
    size_ : int
        The number of table cells, branch weights and Gaussian parameters in the model.
    {shared attributes}

    Examples
    --------
    >>> from skdensity_trees import RPTDensity
    >>> X = [[0, 0, "a"], [0, 0, "b"], [1, 1, "a"], [1, 1, "b"]] * 50
    >>> density = RPTDensity(smoothing=0).fit(X)
    >>> import numpy as np
    >>> np.exp(density.score_samples([[1, 1, "a"], [1, 0, "a"]])).round(2)
    array([0.25, 0.  ])
    """

    _saved: ClassVar = {
        "delta": ("delta_", float),
        "size": ("size_", int),
    }

    def __init__(
        self,
        delta: float | str = "auto",
        *,
        max_parents: int = 6,
        max_clique_size: int = 2**15,
        max_depth: int | None = None,
        splitter: str = "best",
        smoothing: float | str = "auto",
        min_samples_leaf: float = 20,
        numeric_model: str = "auto",
        categories: Any = "auto",
        handle_unknown: str = "ignore",
        handle_missing: str = "marginalize",
        column_kinds: Any = "auto",
        max_categories: int = 64,
        n_bins: int | str = "auto",
        weight_type: str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.delta = delta
        self.max_parents = max_parents
        self.max_clique_size = max_clique_size
        self.max_depth = max_depth
        self.splitter = splitter
        self.smoothing = smoothing
        self.min_samples_leaf = min_samples_leaf
        self.numeric_model = numeric_model
        self.categories = categories
        self.handle_unknown = handle_unknown
        self.handle_missing = handle_missing
        self.column_kinds = column_kinds
        self.max_categories = max_categories
        self.n_bins = n_bins
        self.weight_type = weight_type
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def to_rpt(self) -> rpt.Node:
        """The model as the nodes of :mod:`skdensity_trees.rpt`.

        Returns
        -------
        node : Node
            Its variables are the columns, by name or else by position. State k of a variable is
            entry k of ``categories_``: a label, or a bin. In a column with more labels than
            ``max_categories``, the common labels come first, and the last state is all the rest.

        Raises
        ------
        ValueError
            If the model has Gaussian factors.
        """
        self._require_bins("to_rpt")
        return to_rpt(self._circuit, [self._encoder.name(j) for j in range(self.n_features_in_)])

    def _numeric_model(self) -> str:
        return "gaussian" if super()._numeric_model() == "gaussian" else "bins"

    def _learn(self, rows: Rows, rng: np.random.Generator) -> Circuit:
        delta = real_or_auto("delta", self.delta, 0, 1)
        smoothing = real_or_auto("smoothing", self.smoothing, 0)
        leaf = NetworkSettings(
            prior_rows=defaults.RPT_PRIOR_ROWS,
            n_links=defaults.N_LINKS,
            delta=delta or 0.0,
            max_parents=check_whole("max_parents", self.max_parents, 0, defaults.MAX_PARENTS),
            parent_cost=defaults.PARENT_COST,
            smoothing=Smoothing(None if smoothing is None else (smoothing,)),
            randomize=check_choice("splitter", self.splitter, ("best", "random")) == "random",
            max_clique_size=check_whole(
                "max_clique_size", self.max_clique_size, 1, MAX_CLIQUE_CELLS
            ),
            n_sweeps=defaults.N_SWEEPS,
        )
        if self.max_depth is not None:
            check_whole("max_depth", self.max_depth, 0, also=" or None")
        if leaf.max_parents == self.max_depth == 0:  # Independent columns need no graph.
            leaf = leaf._replace(n_links=0)
        min_rows = check_real("min_samples_leaf", self.min_samples_leaf, 1)
        check_model_size(rows, 1)
        rows = rows.merged()
        settings = RPTSettings(leaf, self.max_depth, min_rows)

        def fit(rows: Rows, rng: np.random.Generator, verbose: int = 0) -> Circuit:
            return learn_rpt(rows, settings, rng, self.n_jobs, verbose)

        # A short table has too few validation rows for the search to find its special cases itself.
        is_unconstrained = delta is None and smoothing is None and leaf.max_parents > 1
        if is_unconstrained and rows.numbers is None and rows.total <= defaults.ROWS_TO_HOLD_OUT:
            circuit = fit_unless_outraced(fit, partial(fit, verbose=self.verbose), rows, rng)
        else:
            circuit = fit(rows, rng, self.verbose)
        n_branches = int((circuit.nodes.gate >= 0).sum())
        self.delta_ = leaf.delta
        self.size_ = n_branches + circuit.size
        return circuit
