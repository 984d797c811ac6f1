"""The user's names for columns and states, as text."""

from collections.abc import Sequence

from .._columns.codec import Codec
from .._columns.encoder import Encoder

_MOST_STATES_LISTED = 4


def one_line(name: object) -> str:
    """A name with its newlines and other control characters spelled out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(name))


def shorten(text: str, width: int) -> str:
    """Cut from the middle, since names that are alike tend to differ at their ends."""
    tail = (width - 1) // 3
    return text if len(text) <= width else f"{text[: width - 1 - tail]}…{text[-tail:]}"


def column_name(encoder: Encoder, column: int) -> str:
    return f"x{column}" if encoder.layout.names is None else one_line(encoder.name(column))


def describe_states(codec: Codec, states: Sequence[int]) -> str:
    """Some states of a column, in ascending order."""
    return list_some(codec.name_states(states))


def list_some(names: Sequence[object]) -> str:
    if len(names) > _MOST_STATES_LISTED:
        shown = _MOST_STATES_LISTED - 1
        return f"{list_some(names[:shown])} and {len(names) - shown:,} more"
    return ", ".join(map(one_line, names))
