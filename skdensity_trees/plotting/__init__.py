"""Plots and exports of fitted densities. Each function imports its optional dependency itself."""

from ._curves import plot_em_history, plot_staged_score
from ._diagrams import plot_dependencies, plot_rpt, plot_tree
from ._exports import export_graphviz, export_text
from ._heat_maps import plot_edge_counts
from ._marginals import plot_marginals
from ._networkx import to_networkx
from ._pgmpy import to_pgmpy

__all__ = [
    "export_graphviz",
    "export_text",
    "plot_dependencies",
    "plot_edge_counts",
    "plot_em_history",
    "plot_marginals",
    "plot_rpt",
    "plot_staged_score",
    "plot_tree",
    "to_networkx",
    "to_pgmpy",
]
