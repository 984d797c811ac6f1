"""Recursive probability trees: factorised tables and their algebra, after Cano et al."""

from ._checks import MAX_TABLE_CELLS
from ._factorize import factorize
from ._network import BayesianNetwork
from ._nodes import List, Node, Potential, Split, Value

__all__ = [
    "MAX_TABLE_CELLS",
    "BayesianNetwork",
    "List",
    "Node",
    "Potential",
    "Split",
    "Value",
    "factorize",
]
