"""Checks of the arguments that several functions share."""

import sys
from typing import Any

import numpy as np

from .._estimators.tree_mixture import TreeMixtureDensity
from .._estimators.validation import check_whole

ANY_DENSITY = "a TreeMixtureDensity, RPTDensity or EnsembleDensity"


def check_fitted(density: Any, kind: type, expected: str | None = None) -> None:
    if not isinstance(density, kind):
        expected = expected or f"a {kind.__name__}"
        raise TypeError(f"Expected {expected}, not {type(density).__name__}.")
    density._require_fitted()  # type: ignore[attr-defined]


def check_limit(name: str, limit: int | None, least: int = 1) -> int:
    return sys.maxsize if limit is None else check_whole(name, limit, least, also=" or None")


def check_axes(ax: Any, n_panels: int, noun: str) -> np.ndarray:
    """One Axes or several, as a flat array."""
    axes = np.asarray(ax, object).ravel()
    if len(axes) != n_panels:
        raise ValueError(f"ax must hold {n_panels} Axes, one for each {noun}, not {len(axes)}.")
    return axes


def check_component(mixture: TreeMixtureDensity, component: int | None) -> int:
    """The position of a tree: by default, the heaviest."""
    if component is None:
        return int(mixture.weights_.argmax())
    return check_whole("component", component, 0, mixture.n_components_ - 1)
