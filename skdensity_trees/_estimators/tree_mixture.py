"""`TreeMixtureDensity`."""

import warnings
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from .._circuit.passes import log_likelihood
from .._circuit.structure import Circuit
from .._columns.encoder import Encoded, Encoder
from .._learners import defaults
from .._learners.chow_liu import TreeSettings, learn_trees
from .._learners.em_search import EMSettings
from .._learners.gaussian_trees import is_wide_numeric, learn_gaussian_trees
from .._learners.mixture_selection import MixtureSelection
from .._learners.trees import is_mixture_of_trees, tree_parents
from .._saving.estimators import savable
from .._statistics.probabilities import normalize_joint, safe_log
from .._statistics.rows import Rows
from .base import BaseDensity
from .shared_docs import with_shared_docs
from .validation import (
    MAX_MODEL_CELLS,
    Seed,
    check_choice,
    check_flag,
    check_model_size,
    check_real,
    check_whole,
    real_or_auto,
    whole_or_auto,
)

_STRATEGIES = ("chow_liu", "constraint", "em", "bagging", "random")
_MAX_COMPONENTS = 10_000


def _maximizes_likelihood(mixture: TreeMixtureDensity) -> bool:
    return mixture.strategy in ("em", "chow_liu")


@savable
@with_shared_docs
class TreeMixtureDensity(BaseDensity):
    """A mixture of tree-shaped Bayesian networks.

    An option that a strategy has no use for is ignored, so one grid can span strategies.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of trees, the papers' m. For EM, held-out rows choose ``"auto"``, and may prefer
        one Chow-Liu tree, independent columns or, if the numeric columns outnumber the rows, bagged
        trees. It is 30 for the other strategies. Ignored by ``"chow_liu"``.
    strategy : {"em", "chow_liu", "constraint", "bagging", "random"}, default="em"
        How the trees are learned.

        - ``"em"``: each tree fits a soft cluster of the rows (Meilă and Jordan).
        - ``"chow_liu"``: the single tree of highest likelihood.
        - ``"constraint"``: each edge is in a number of trees that follows its mutual
          information (Schnitzler).
        - ``"bagging"``: the Chow-Liu trees of bootstrap samples.
        - ``"random"``: random trees.

        The last four take their tables from all the rows.
    smoothing : float or "auto", default="auto"
        The total pseudo-count of each conditional probability table. A number gives the BDeu prior,
        which spreads it evenly; 0 is maximum likelihood, under which a row may score ``-inf``.
        ``"auto"`` is chosen on held-out rows, and shrinks toward each column's own frequencies. If
        some columns have bins, it then smooths each table on its own, across neighbouring bins.
    edge_penalty : float or "auto", default="auto"
        Nats of total log-likelihood that an edge must gain for each of its free parameters.
        Above 0, trees may be forests. ``"auto"`` is chosen on held-out rows by EM, and is 0
        otherwise. Ignored by ``"random"``.
    shrinkage : float or "auto", default="auto"
        EM only: the rows' worth of the whole table that each component borrows. ``"auto"`` is
        chosen on held-out rows, or is 0 if ``smoothing=0``.
    max_iter : int or "auto", default="auto"
        EM only: the most steps. ``"auto"`` takes as many as help held-out rows, which is often
        fewer than convergence needs.
    tol : float, default=1e-3
        EM stops when a step gains less than this many nats a row. With missing cells, every
        strategy refines its tables to a fraction of it.
    n_init : int, default=1
        EM only: the number of starts, of which the one with the best objective is kept.
    learn_weights : bool, default=False
        For ``"constraint"``, ``"bagging"`` and ``"random"``: fit the trees' weights by
        cross-validation, instead of keeping them equal.
    budget_power : float, default=1.0
        For ``"constraint"``: an edge's budget follows this power of its information.
    forests : bool, default=False
        For ``"constraint"``: leave out edges whose budget is spent, rather than span.
    {shared parameters}

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        The weight of each tree.
    trees_ : ndarray of shape (n_components, n_features)
        The position of each column's parent in each tree; -1 for a root. A Gaussian factor that
        has more links than a tree is shown by the tree of its strongest ones.
    edge_counts_ : sparse array of shape (n_features, n_features)
        The number of trees that hold each edge. Symmetric.
    n_components_ : int
        The number of trees.
    smoothing_ : float or None
        The value that was used. ``None`` if ``"auto"`` chose no one value, as in a mixture of
        Gaussian factors.
    shrinkage_, edge_penalty_ : float
        The values that were used.
    n_iter_ : int
        The number of EM steps; 1 for other strategies.
    converged_ : bool
        Whether EM ended because a step gained less than ``tol``; True for other strategies.
    lower_bounds_ : ndarray of shape (n_iter,)
        EM's objective for each row after each step: the log-likelihood, plus the log prior of
        the tables, less the edge penalties, before any smoothing across bins. With Gaussian
        factors or a model that needed no EM, the log-likelihood alone, up to a constant.
        Empty for other strategies.
    {shared attributes}

    Examples
    --------
    >>> from skdensity_trees import TreeMixtureDensity
    >>> X = [["rain", "wet"]] * 3 + [["sun", "dry"]] * 6 + [["sun", "wet"]]
    >>> tree = TreeMixtureDensity(strategy="chow_liu", smoothing=0).fit(X)
    >>> import numpy as np
    >>> np.exp(tree.score_samples([["sun", "dry"], [None, "wet"]])).round(2)
    array([0.6, 0.4])
    """

    _saved: ClassVar = {
        "smoothing": ("smoothing_", float | None),
        "shrinkage": ("shrinkage_", float),
        "edge_penalty": ("edge_penalty_", float),
        "n_iter": ("n_iter_", int),
        "converged": ("converged_", bool),
        "lower_bounds": ("lower_bounds_", np.ndarray),
    }

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        strategy: str = "em",
        smoothing: float | str = "auto",
        edge_penalty: float | str = "auto",
        shrinkage: float | str = "auto",
        max_iter: int | str = "auto",
        tol: float = 1e-3,
        n_init: int = 1,
        learn_weights: bool = False,
        budget_power: float = 1.0,
        forests: bool = False,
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
        self.n_components = n_components
        self.strategy = strategy
        self.smoothing = smoothing
        self.edge_penalty = edge_penalty
        self.shrinkage = shrinkage
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.learn_weights = learn_weights
        self.budget_power = budget_power
        self.forests = forests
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

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability that each tree produced each row.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        responsibilities : ndarray of shape (n_samples, n_components)
            Equal for a row that no tree can produce.
        """
        self._require_fitted()
        return self._over_blocks(
            X, lambda rows: normalize_joint(self._log_joint(rows).T)[0].T, width=self.n_components_
        )

    def predict(self, X: Any) -> np.ndarray:
        """The tree that most probably produced each row.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        components : ndarray of shape (n_samples,)
            Positions in ``weights_``.
        """
        return self._over_blocks(X, lambda rows: self._log_joint(rows).argmax(axis=1))

    def staged_score(self, X: Any) -> Iterator[float]:
        """The :meth:`score` of the first tree, of the first two, and so on.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        scores : iterator of float
            One for each prefix of the mixture, with its weights scaled to sum to 1.
        """
        self._require_fitted()
        log_joint = self._over_blocks(
            X, lambda rows: self._log_joint(rows) + rows.log_rest[:, None], width=self.n_components_
        )
        prefix_weights = np.maximum(np.cumsum(self.weights_), np.finfo(float).tiny)
        means = np.logaddexp.accumulate(log_joint, axis=1).mean(axis=0)
        return iter((means - np.log(prefix_weights)).tolist())

    @available_if(_maximizes_likelihood)
    def bic(self, X: Any) -> float:
        """The Bayesian information criterion, for EM and Chow-Liu. Lower is better.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The training rows.

        Returns
        -------
        bic : float
            -2 × log-likelihood + log(rows) × the free parameters of the tables and weights.
        """
        scores = self.score_samples(X)
        return float(-2 * scores.sum() + np.log(len(scores)) * self._circuit.n_parameters())

    @available_if(_maximizes_likelihood)
    def aic(self, X: Any) -> float:
        """Akaike's information criterion, for EM and Chow-Liu. Lower is better.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The training rows.

        Returns
        -------
        aic : float
            -2 × log-likelihood + 2 × the free parameters of the tables and weights.
        """
        return float(-2 * self.score_samples(X).sum() + 2 * self._circuit.n_parameters())

    def _log_joint(self, rows: Encoded) -> np.ndarray:
        scores = [log_likelihood(tree, rows.evidence) for tree in self._circuit.components()]
        return np.column_stack(scores) + safe_log(self.weights_)

    def _learn(self, rows: Rows, rng: np.random.Generator) -> Circuit:
        strategy = check_choice("strategy", self.strategy, _STRATEGIES)
        n_components = whole_or_auto("n_components", self.n_components, 1, _MAX_COMPONENTS)
        if strategy != "em":
            n_components = 1 if strategy == "chow_liu" else n_components or defaults.N_TREES
        _check_size(rows, n_components or 1, strategy)
        smoothing = real_or_auto("smoothing", self.smoothing, 0)
        edge_penalty = real_or_auto("edge_penalty", self.edge_penalty, 0)
        tol = check_real("tol", self.tol, 0)
        if strategy == "em":
            shrinkage = real_or_auto("shrinkage", self.shrinkage, 0)
            max_iter = whole_or_auto("max_iter", self.max_iter, 1)
            n_init = check_whole("n_init", self.n_init, 1)
            return self._learn_by_em(
                rows,
                EMSettings(n_components, smoothing, shrinkage, edge_penalty, max_iter, n_init, tol),
                rng,
            )

        settings = TreeSettings(
            strategy, n_components or 1, smoothing, edge_penalty or 0.0, tol=tol
        )
        if strategy != "chow_liu":
            settings = settings._replace(
                budget_power=check_real("budget_power", self.budget_power, 0),
                forests=check_flag("forests", self.forests),
                learn_weights=check_flag("learn_weights", self.learn_weights),
            )
        if self.numeric_model == "auto" and not is_wide_numeric(rows):
            rows = rows.without_numbers()
        learn = learn_trees if rows.numbers is None else learn_gaussian_trees
        circuit, self.smoothing_ = learn(rows, settings, rng, self.n_jobs, self.verbose)
        self.shrinkage_, self.edge_penalty_ = 0.0, settings.edge_penalty
        self.n_iter_, self.converged_, self.lower_bounds_ = 1, True, np.empty(0)
        return circuit

    def _learn_by_em(self, rows: Rows, settings: EMSettings, rng: np.random.Generator) -> Circuit:
        selection = MixtureSelection(rows, settings, rng, self.n_jobs, self.verbose)
        result = selection.fit(allows_bins=self.numeric_model != "gaussian")
        fit, self.smoothing_, self.shrinkage_, self.edge_penalty_ = result
        self.lower_bounds_ = np.array(fit.objectives)
        self.n_iter_, self.converged_ = len(fit.objectives), fit.converged
        if settings.max_iter is not None and not fit.converged:
            warnings.warn(
                f"EM did not converge in max_iter={settings.max_iter} steps. Raise max_iter or "
                "tol, or leave max_iter='auto'.",
                ConvergenceWarning,
                stacklevel=5,
            )
        return fit.circuit

    def _numeric_model(self) -> str:
        asked = super()._numeric_model()
        return "gaussian_if_wide" if asked == "auto" and self.strategy != "em" else asked

    def _work(self, rows: Rows) -> float:
        return super()._work(rows) / (2000 if self.strategy == "chow_liu" else 1)

    def _can_learn(self, circuit: Circuit) -> bool:
        return is_mixture_of_trees(circuit)

    def _adopt(self, encoder: Encoder, circuit: Circuit) -> None:
        super()._adopt(encoder, circuit)
        self.weights_ = circuit.component_weights()
        self.n_components_ = len(self.weights_)
        self.trees_ = tree_parents(circuit)

    @property
    def edge_counts_(self) -> sparse.csr_array:
        """The number of trees that hold each edge."""
        _, children = np.nonzero(self.trees_ >= 0)
        parents = self.trees_[self.trees_ >= 0]
        # scikit-learn refuses sparse input with indices of 64 bits.
        ends = tuple(np.array([[children, parents], [parents, children]], np.int32).reshape(2, -1))
        return sparse.csr_array((np.ones(len(ends[0]), int), ends), (self.n_features_in_,) * 2)


def _check_size(rows: Rows, n_components: int, strategy: str) -> None:
    check_model_size(rows, n_components, "n_components")
    if strategy == "em" and n_components * rows.n_rows > 2 * MAX_MODEL_CELLS:
        raise ValueError(
            f"EM keeps a number for each component and row, at most {2 * MAX_MODEL_CELLS:,} in "
            "all. Lower n_components, or fit on fewer rows."
        )
