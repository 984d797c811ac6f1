import numpy as np

from skdensity_trees import EnsembleDensity
from skdensity_trees._classes.labelled import Labelled
from skdensity_trees._columns.containers import read_table
from skdensity_trees._statistics.rows import Rows


def labelled_states(X, y, n_states, weights=None):
    """From states, shape (n_rows, n_columns), in the order of the classes."""
    weights = np.ones(len(y)) if weights is None else weights
    rows = Rows(np.array(X.T, np.uint8, order="C"), weights, np.array(n_states))
    return Labelled(rows, y, y.max() + 1).by_class()


def labelled_numbers(X, y):
    """From distinct rows; with the encoder."""
    encoder, rows, observations = EnsembleDensity()._encode_training(read_table(X), None)
    return Labelled(rows, y[observations.row_indices], y.max() + 1).by_class(), encoder
