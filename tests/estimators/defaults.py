"""Every estimator with default parameters, and a reader of what a saved file holds."""

from functools import partial

import numpy as np
import pandas as pd

from skdensity_trees import (
    DensityClassifier,
    DensityImputer,
    DensityOutlierDetector,
    EnsembleDensity,
    RPTDensity,
    TreeMixtureDensity,
)
from skdensity_trees._saving.archive import read_archive

# The ensemble has fewer members than by default, to save time.
DEFAULT_DENSITIES = {
    "mixture": partial(TreeMixtureDensity, random_state=0),
    "chow_liu": partial(TreeMixtureDensity, strategy="chow_liu"),
    "rpt": partial(RPTDensity, random_state=0),
    "ensemble": partial(EnsembleDensity, n_estimators=6, random_state=0),
}
DEFAULT_ESTIMATORS = DEFAULT_DENSITIES | {
    "classifier": DensityClassifier,
    "joint_classifier": partial(DensityClassifier, RPTDensity(), strategy="joint"),
    "imputer": DensityImputer,
    "detector": DensityOutlierDetector,
}


def fit_estimator(estimator, X, sample_weight=None):
    """Fit any estimator. A classifier gets two classes that are a function of the row."""
    y = pd.util.hash_pandas_object(pd.DataFrame(X), index=False).to_numpy() % 2
    return estimator.fit(X, y, sample_weight=sample_weight)


def list_densities(estimator):
    """Return all the densities that an estimator holds."""
    if hasattr(estimator, "column_kinds_"):
        return [estimator]
    if hasattr(estimator, "estimator_"):
        return [estimator.estimator_]
    if isinstance(estimator, DensityOutlierDetector):
        return [density for fold in estimator.estimators_ for density in fold]
    return estimator.estimators_


def measure_copied_fraction(samples, X):
    training_rows = set(map(tuple, np.asarray(X).tolist()))
    return np.mean([tuple(row) in training_rows for row in np.asarray(samples).tolist()])


def find_saved_text(estimator, values, directory):
    """Return those of the text `values` that occur in the estimator's saved file."""
    estimator.save(directory / "model")
    content = (directory / "model").read_bytes()
    return {value for value in set(values) if value.encode() in content}


def read_saved_numbers(estimator, column_index, directory):
    """Return every number in the saved file, read as a value of one column.

    If the column has a grid, each number is read as a position on it, and so is the midpoint of
    each two neighbouring entries of an array.
    """
    estimator.save(directory / "model")
    document = read_archive(directory / "model")
    arrays = list(iterate_arrays(document))
    numbers = np.concatenate([*arrays, *(array[1:] / 2 + array[:-1] / 2 for array in arrays)])
    readings = []
    for holder in (document, *document["estimator"].get("folds", ())):
        encoder = holder["columns"]
        codec = encoder["codecs"][encoder["codec_of_column"][column_index]]
        if codec["type"] == "numbers":
            grid = codec["grid"]
            readings += [codec["categories"], codec["repeated"], [grid["origin"]]]
            readings.append(grid["origin"] + numbers * grid["step"])
        else:
            readings.append(numbers)
    return np.unique(np.concatenate(readings))


def iterate_arrays(node):
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from iterate_arrays(child)
    elif isinstance(node, np.ndarray | int | float):
        numbers = np.ravel(node).astype(float)
        yield numbers[np.isfinite(numbers)]


def measure_distances(sorted_numbers, values):
    """Return the distance from each of the `values` to the nearest of the `sorted_numbers`."""
    indices = np.searchsorted(sorted_numbers, values).clip(1, len(sorted_numbers) - 1)
    return np.abs(sorted_numbers[[indices - 1, indices]] - np.asarray(values)).min(axis=0)
