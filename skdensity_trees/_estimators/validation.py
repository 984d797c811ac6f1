"""Checks of parameters and of input, with messages that name the cause."""

import numbers
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data

from .._columns.containers import read_table
from .._columns.encoder import Encoder
from .._columns.tables import Table
from .._columns.training_table import MAX_CELLS
from .._statistics.rows import Rows

type Seed = int | np.random.RandomState | np.random.Generator | None

MAX_ANSWER_CELLS = 2**30
MAX_MODEL_CELLS = 2**28  # 2 GB


@contextmanager
def all_or_nothing(estimator: BaseEstimator) -> Iterator[None]:
    """Put an estimator back as it was if a fit fails or is interrupted."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


def read_input(estimator: BaseEstimator, X: Any, *, reset: bool) -> Table:
    """Read X, and record or check the number and the names of its columns."""
    table = read_table(X)
    # This check takes longer than scoring a few rows, so it runs only if it has something to say.
    names = getattr(estimator, "feature_names_in_", None)
    same_names = table.names == (None if names is None else names.tolist())
    if reset and same_names:
        estimator.n_features_in_ = table.n_columns
    elif not same_names or table.n_columns != estimator.n_features_in_:
        validate_data(estimator, table.data, reset=reset, skip_check_array=True)
    return table


def set_table_attributes(estimator: BaseEstimator, encoder: Encoder) -> None:
    """Set the fitted attributes that describe the training table."""
    estimator.effective_sample_size_ = encoder.effective_sample_size
    estimator.n_features_in_, names = len(encoder.codecs), encoder.layout.names
    if names is not None and all(type(name) is str for name in names):
        estimator.feature_names_in_ = np.array(names, object)


def require_fitted(estimator: BaseEstimator, attribute: str) -> None:
    """As ``check_is_fitted``, which builds the tags and so costs more than scoring a row."""
    if not hasattr(estimator, attribute):
        raise NotFittedError(f"This {type(estimator).__name__} is not fitted yet. Call fit first.")


def check_answer_size(n_rows: int, width: int) -> None:
    if n_rows * width > MAX_ANSWER_CELLS:
        raise ValueError(
            f"The answer would hold {n_rows:,} rows × {width:,} numbers, and the limit is "
            f"{MAX_ANSWER_CELLS:,} in all. Ask for {MAX_ANSWER_CELLS // width:,} rows at a time."
        )


def accept_any_table(tags: Tags) -> Tags:
    tags.input_tags.categorical = tags.input_tags.allow_nan = tags.input_tags.sparse = True
    return tags


def check_model_size(rows: Rows, n_trees: int, parameter: str | None = None) -> None:
    """Refuse if that many trees, each with a table for every column, would be too large."""
    n_cells = n_trees * int((rows.n_states**2).sum())
    if n_cells > MAX_MODEL_CELLS:
        raise ValueError(
            f"The model could need {n_cells:,} table cells, and the limit is {MAX_MODEL_CELLS:,}. "
            f"Lower {parameter + ', ' if parameter else ''}max_categories or n_bins."
        )


def check_n_samples(n_samples: Any, n_columns: int) -> int:
    # Each cell takes a byte as a state, and commonly eight more as a value.
    return check_whole("n_samples", n_samples, 1, MAX_CELLS // 4 // n_columns)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        raise ValueError(f"{name} must be one of {tuple(choices)}; got {value!r}.")
    return value


def check_flag(name: str, value: Any) -> bool:
    return bool(check_choice(name, value, (False, True)))


def check_whole(name: str, value: Any, low: float, high: float = np.inf, also: str = "") -> int:
    return int(_check_range(name, value, numbers.Integral, "a whole number", low, high, also))


def check_real(name: str, value: Any, low: float, high: float = np.inf, also: str = "") -> float:
    return float(_check_range(name, value, numbers.Real, "a finite number", low, high, also))


def whole_or_auto(name: str, value: Any, low: float, high: float = np.inf) -> int | None:
    return None if is_auto(value) else check_whole(name, value, low, high, " or 'auto'")


def real_or_auto(name: str, value: Any, low: float, high: float = np.inf) -> float | None:
    return None if is_auto(value) else check_real(name, value, low, high, " or 'auto'")


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_quantiles(quantiles: Any) -> list[float]:
    levels = np.atleast_1d(quantiles)
    sound = levels.ndim == 1 and len(levels) and levels.dtype.kind == "f"
    if not (sound and ((levels > 0) & (levels < 1)).all()):
        raise ValueError(f"quantiles must lie strictly between 0 and 1; got {quantiles!r}.")
    return levels.tolist()


def check_n_jobs(value: Any) -> None:
    if value is not None and (not isinstance(value, numbers.Integral) or value == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0; got {value!r}.")


def make_generator(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(
            check_random_state(random_state).randint(2**63, dtype=np.int64)
        )
    seed = check_whole("random_state", random_state, 0, also=", a generator or None")
    return np.random.default_rng(seed)


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if not (weights >= 0).all() or weights.max() == np.inf:
        raise ValueError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise ValueError(
            "sample_weight is zero for every row; at least one weight must be positive."
        )
    return weights


def _check_range(
    name: str, value: Any, kind: type, noun: str, low: float, high: float, also: str
) -> Any:
    right_type = isinstance(value, kind) and not isinstance(value, bool)
    if not (right_type and low <= value <= high and value != np.inf):
        span = f"of at least {low:,}" if high == np.inf else f"from {low:,} to {high:,}"
        raise ValueError(f"{name} must be {noun} {span}{also}; got {value!r}.")
    return value
