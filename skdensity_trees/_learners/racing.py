"""Model selection by racing (Maron and Moore, 1994): a cross-validation that drops clear losers."""

from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np

from .._circuit.structure import Circuit
from .._statistics.rows import Rows
from . import defaults
from .holdout import held_out_scores, make_folds, thinned

type Learner = Callable[[Rows, np.random.Generator], Circuit]


class Race:
    """Folds of some merged rows, and the scores of every learner that has run on them.

    A learner whose name is `preferred` wins unless it is behind by over one standard error.
    """

    def __init__(self, rows: Rows, rng: np.random.Generator, preferred: Collection[str]) -> None:
        self.rows = rows
        self.rng = rng
        self.preferred = list(preferred)
        self._scores: dict[tuple[str, int], np.ndarray] = {}

    def find_winner(self, learners: dict[str, Learner]) -> str:
        """Return the name of the best, or of the first if the rows are too few to compare them."""
        names = list(learners)
        if len(names) == 1:
            return names[0]
        min_rows = min(defaults.ROWS_TO_HOLD_OUT, defaults.MIN_RACE_VALUES / self.rows.n_columns)
        test_rows: list[Rows] = []
        for _, test in self._folds:
            test_rows.append(test)
            scores = [self._score(name, learners[name], len(test_rows)) for name in names]
            deficits, errors = _compare_with_best(np.array(scores), test_rows)
            has_priority = np.isin(names, self.preferred) & (deficits <= errors)
            ranking = np.lexsort((deficits, ~has_priority))
            if sum(rows.total for rows in test_rows) >= min_rows:
                ranking = ranking[(deficits <= defaults.RACE_STANDARD_ERRORS * errors)[ranking]]
            names = [names[index] for index in ranking]
            if len(names) == 1:
                break
        return names[0]

    @cached_property
    def _seed(self) -> int:
        return int(self.rng.integers(2**63))

    @cached_property
    def _folds(self) -> list[tuple[Rows, Rows]]:
        rows = self.rows
        rng = np.random.default_rng(self._seed)
        max_rows = defaults.MAX_STACKED_ROWS
        return [
            (rows.reweighted(fitting), thinned(rows.reweighted(held_out), max_rows, rng))
            for fitting, held_out in make_folds(rows, rng, enough=max_rows)
        ]

    def _score(self, name: str, learner: Learner, n_folds: int) -> np.ndarray:
        """Return the scores of the held-out rows of the first `n_folds` folds."""
        for index, (train, test) in enumerate(self._folds[:n_folds]):
            if (name, index) not in self._scores:
                circuit = learner(train, np.random.default_rng([self._seed, index]))
                self._scores[name, index] = held_out_scores(circuit, test)
        return np.concatenate([self._scores[name, index] for index in range(n_folds)])


def _compare_with_best(scores: np.ndarray, test_rows: list[Rows]) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each mean of `scores` is behind the best, and that difference's error."""
    weights = np.concatenate([rows.weights for rows in test_rows])
    unit_weights = np.concatenate([rows.weight_of_one for rows in test_rows])
    differences = scores[(scores @ weights).argmax()] - scores
    deficits = differences @ weights / weights.sum()
    squares = (differences - deficits[:, None]) ** 2 @ (weights * unit_weights)
    return deficits, np.sqrt(squares) / weights.sum()
