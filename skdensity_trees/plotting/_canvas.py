"""What the plots share: matplotlib itself, and text that it must not interpret."""

from types import ModuleType
from typing import Any

from .._runtime.extras import import_extra

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
INK, FAINT = "#1f2933", "#66727f"


def import_pyplot(needed_by: str) -> ModuleType:
    return import_extra("matplotlib.pyplot", "plot", needed_by)
