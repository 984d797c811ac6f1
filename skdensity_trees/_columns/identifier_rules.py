"""Which columns are identifiers, and which of their values a model may store."""

import re
from collections.abc import Hashable

import numpy as np

from .._statistics.disclosure import MIN_OBSERVATIONS
from .codec import Tally

MAX_UNPROTECTED_VALUES = 15
"""A column with no more distinct values than this is never an identifier by its counts."""

_MIN_SINGLETONS = 20
# What a value needs in order to be stored although its column may hold keys.
_MIN_COMMON_OBSERVATIONS = 10
_MIN_COMMON_FRACTION = 0.01
# The fraction of a column's observations that must hold repeated keys to cause a warning.
_MIN_REPEATED_FRACTION = 0.5
# Milliseconds, microseconds and nanoseconds since 1970, from 1990 to 2100, are times and not keys.
_EPOCH_RANGES = ((6.3e11, 4.1e12), (6.3e14, 4.1e15), (6.3e17, 4.1e18))

# Each alternative starts at a literal or at the start of a line, so a search takes linear time.
_EMAIL_ADDRESS = re.compile(r"@(?<=[\w.+-]@)[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}\.[^\W\d_]{2}")
_UUID = re.compile(r"-(?<=[0-9a-f]{8}-)(?:[0-9a-f]{4}-){3}[0-9a-f]{12}", re.IGNORECASE)
_PHONE_NUMBER = re.compile(
    r"""
    ^[ ]*(?:
        (?:\+|00)[1-9](?:[-./ ()]{0,2}\d){7,14}                           # international
      | (?:1[-. ]?)?(?:\(\d{3}\)[ ]?\d{3}[-. ]?|\d{3}([-. ]?)\d{3}\1)\d{4}  # North American
      | \(?0[1-9](?:[-./ )]{0,2}\d){8,10}                                 # with a trunk prefix
    )(?:[ ]?(?:x|ext\.?)[ ]?\d{1,6})?[ ]*$
    """,
    re.VERBOSE | re.MULTILINE | re.ASCII,
)
_PERSONAL_FORMATS = {
    "e-mail addresses": _EMAIL_ADDRESS,
    "phone numbers": _PHONE_NUMBER,
    "UUIDs": _UUID,
}


def find_personal_format(values: np.ndarray) -> str | None:
    """Return the name of a format of personal identifiers that any of the `values` has."""
    if values.dtype != object:
        return None
    text = "\n".join(values.tolist())
    return next((name for name, pattern in _PERSONAL_FORMATS.items() if pattern.search(text)), None)


def is_identifier(value_counts: Tally) -> bool:
    """Return whether a column is text or long integers that are mostly rare, or is personal."""
    values = value_counts.values
    if values.dtype == object:
        return _are_mostly_rare(value_counts) or find_personal_format(values) is not None
    return _are_mostly_rare(value_counts) and _are_long_keys(values)


def select_storable_values(value_counts: Tally) -> np.ndarray:
    """Return the mask of the values that an inferred identifier keeps."""
    mask = value_counts.units >= compute_min_common_count(value_counts)
    for index in np.flatnonzero(mask):
        mask[index] = find_personal_format(value_counts.values[index : index + 1]) is None
    return mask


def compute_min_common_count(value_counts: Tally) -> float:
    """Return the observations that a value needs so as not to be taken for someone's key."""
    return max(_MIN_COMMON_OBSERVATIONS, _MIN_COMMON_FRACTION * value_counts.units.sum())


def may_be_phone_numbers(values: np.ndarray, step: float) -> bool:
    """Return whether sorted `values` are integers of 10 to 15 digits that vary in the last four."""
    if values.dtype.kind not in "iu" or step != 1:
        return False
    return bool(values[0] >= 10**9 and values[-1] < 10**15 and np.ptp(values) > 1000)


def describe_assumption(value_counts: Tally, is_hidden: bool, name: Hashable) -> str | None:
    """Return a warning if it is unclear whether a column's keys stand for people or for products.

    `is_hidden` tells whether the column was inferred to be an identifier.
    """
    values = value_counts.values
    is_rare = value_counts.units < compute_min_common_count(value_counts)
    n_repeated = value_counts.units[is_rare & (value_counts.units > 1)].sum()
    has_repeated_keys = n_repeated > _MIN_REPEATED_FRACTION * value_counts.units.sum()
    if not is_hidden:
        if values.dtype != object or len(values) <= MAX_UNPROTECTED_VALUES:
            return None
        if not has_repeated_keys:
            return None
        return (
            f"Column {name!r} holds {len(values):,} keys that repeat. They were assumed to "
            "be categories, such as products, so the model stores and samples all of them. If they "
            f"identify people, set column_kinds={{{name!r}: 'identifier'}}; otherwise set "
            "'categorical' to silence this."
        )
    if not _are_mostly_rare(value_counts):
        cause = f"text in the form of {find_personal_format(values)}"
    elif has_repeated_keys:
        cause = f"{len(values):,} keys that repeat a few times"
    else:
        return None
    return (
        f"Column {name!r} holds {cause}. They were assumed to identify people, so the model "
        "neither stores nor samples them, nor the column's other rare values. To silence this, set "
        f"column_kinds={{{name!r}: 'identifier'}}. Only if they are not personal, as with "
        "products, set 'categorical', which stores every value."
    )


def _are_mostly_rare(value_counts: Tally) -> bool:
    """Return whether most values occur once, or most observations hold a rare value."""
    counts = value_counts.units[value_counts.units > 0]
    if len(counts) <= MAX_UNPROTECTED_VALUES:
        return False
    n_singletons = np.count_nonzero(counts == 1)
    has_mostly_singletons = n_singletons >= _MIN_SINGLETONS and 2 * n_singletons > len(counts)
    return bool(has_mostly_singletons or 2 * counts[counts < MIN_OBSERVATIONS].sum() > counts.sum())


def _are_long_keys(values: np.ndarray) -> bool:
    """Return whether numeric `values` are integers of similar length that vary in twelve digits."""
    sizes = np.sort(np.abs(values.astype(np.float64)))
    # Floats that had to hold a missing value may have rounded their last digit.
    are_integers = values.dtype.kind in "iu" or (sizes[-1] < 1e17 and not (sizes % 1).any())
    if not are_integers or any(
        low <= sizes[0] and sizes[-1] <= high for low, high in _EPOCH_RANGES
    ):
        return False
    # Keys vary in most of their digits. Amounts and offsets do not.
    step = int(np.gcd.reduce(np.diff(values.astype(np.int64).view(np.uint64))))
    is_varied = sizes[-1] - sizes[0] >= max(1e11 * step, sizes[-1] / 1e4)
    return bool(is_varied and sizes[len(sizes) // 10] >= sizes[-1] / 100)
