"""Density estimators built from trees, with exact inference, for scikit-learn."""

from . import plotting, rpt
from ._estimators.classifier import DensityClassifier
from ._estimators.ensemble import EnsembleDensity
from ._estimators.imputer import DensityImputer
from ._estimators.outlier_detector import DensityOutlierDetector
from ._estimators.rpt_density import RPTDensity
from ._estimators.tree_mixture import TreeMixtureDensity
from ._saving.estimators import load

__version__ = "0.3.0"

__all__ = [
    "DensityClassifier",
    "DensityImputer",
    "DensityOutlierDetector",
    "EnsembleDensity",
    "RPTDensity",
    "TreeMixtureDensity",
    "load",
    "plotting",
    "rpt",
]
