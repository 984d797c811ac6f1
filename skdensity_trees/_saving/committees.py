"""A classifier's committee in a file, and the checks that stand in for bounds checks."""

from collections.abc import Set

import numpy as np

from .._circuit.structure import SUM
from .._classes.committee import Committee, Expert, Model
from .._classes.forest import CLASS, LEAF, NODE_DTYPES, Forest, Nodes, Trees, label_starts
from .._classes.missing_patterns import MissingPatterns
from .._classes.mixtures import ClassMixtures
from .._classes.pooling import Fading
from .._columns.encoder import Encoder
from .._runtime.fields import (
    TOLERANCE,
    Record,
    read_array,
    read_field,
    require,
    require_starts,
    require_within,
)
from .._statistics.evidence import MISSING
from .circuits import describe_circuit, restore_circuit

# The name in a file: the field of `Nodes`.
_SAVED = {
    "cut_columns": "column",
    "cut_thresholds": "threshold",
    "cut_skips": "skip",
    "cut_shares": "share",
    "cut_base_shares": "base_share",
}
_MOST_WEIGHT = 1e6


def describe_committee(committee: Committee) -> Record:
    experts = [
        {"name": name, "weight": weight, "share": share} | _describe_expert(model)
        for name, model, weight, share in committee.experts
    ]
    return {
        "experts": experts,
        "class_frequencies": committee.frequencies,
        "class_offsets": committee.offsets,
        "knee": float(committee.knee),
        "fading": np.array(committee.fading),
    }


def restore_committee(record: Record, encoder: Encoder) -> Committee:
    frequencies = read_array(record, "class_frequencies", np.float64, None)
    in_range = ((frequencies > 0) & (frequencies <= 1)).all()
    require(in_range and abs(frequencies.sum() - 1) < TOLERANCE, "class_frequencies is unsound")
    offsets = read_array(record, "class_offsets", np.float64, len(frequencies))
    require((np.abs(offsets) < _MOST_WEIGHT).all(), "class_offsets is out of range")
    knee, experts = read_field(record, "knee", float), []
    require(1 / _MOST_WEIGHT < knee < _MOST_WEIGHT, "knee is out of range")
    for each in read_field(record, "experts", list):
        weight, share = read_field(each, "weight", float), read_field(each, "share", float)
        require(
            0 <= weight < _MOST_WEIGHT and 0 <= share <= 1, "an expert's weight is out of range"
        )
        model = _restore_expert(each, encoder, frequencies)
        require(not share or isinstance(model, ClassMixtures), "an expert's share is out of range")
        experts.append(Expert(read_field(each, "name", str), model, weight, share))
    require(any(expert.share for expert in experts), "no expert gives the classes a density")
    fading = read_array(record, "fading", np.float64, len(Fading._fields))
    require(((fading >= 0) & (fading < _MOST_WEIGHT)).all(), "fading is out of range")
    return Committee(experts, frequencies, offsets, knee, Fading(*fading.tolist()))


def _describe_expert(model: Model) -> Record:
    match model:
        case Forest():
            return _describe_forest(model)
        case MissingPatterns(telling, networks, rates):
            return _describe_expert(networks) | {"telling_columns": telling, "missing_rates": rates}
        case ClassMixtures(circuit, starts):
            return {"model": describe_circuit(circuit), "class_starts": starts}


def _restore_expert(record: Record, encoder: Encoder, frequencies: np.ndarray) -> Model:
    if "tree_starts" in record:
        return _restore_forest(record, encoder, frequencies)
    if "telling_columns" not in record:
        return _restore_mixtures(record, encoder.n_states, encoder.axes.keys(), len(frequencies))
    telling = read_array(record, "telling_columns", np.int64, None)
    require_within("telling_columns", telling, 0, len(encoder.codecs) - 1)
    rates = read_array(record, "missing_rates", np.float64, len(encoder.codecs))
    require(((rates > 0) & (rates < 1)).all(), "missing_rates is out of range")
    networks = _restore_mixtures(record, np.full(len(telling), 2), set(), len(frequencies))
    return MissingPatterns(telling, networks, rates)


def _restore_mixtures(
    record: Record, n_states: np.ndarray, with_numbers: Set[int], n_classes: int
) -> ClassMixtures:
    circuit = restore_circuit(record["model"], n_states, with_numbers)
    kind, parent, log_weight, gate, _ = circuit.nodes
    is_flat = kind[0] == SUM and not parent[1:].any() and gate.max() < 0
    sound = is_flat and len(circuit.leaves) == 1 and log_weight.min() > -745
    require(sound, "an expert is not a mixture of leaves")
    starts = read_array(record, "class_starts", np.int64, n_classes)
    require_starts("class_starts", np.append(starts, len(kind) - 1), len(kind) - 1, 1)
    return ClassMixtures(circuit, starts)


def _describe_forest(forest: Forest) -> Record:
    trees = forest.trees
    return {name: getattr(trees.nodes, field) for name, field in _SAVED.items()} | {
        "tree_starts": trees.start,
        "label_ranks": trees.label_ranks,
        "edge_columns": np.array(list(forest.edges), np.int64),
        "edge_counts": np.array(list(map(len, forest.edges.values())), np.int64),
        "edges": np.concatenate([np.empty(0), *forest.edges.values()]),
    }


def _restore_forest(record: Record, encoder: Encoder, frequencies: np.ndarray) -> Forest:
    columns = read_array(record, "edge_columns", np.int64, None).tolist()
    counts = read_array(record, "edge_counts", np.int64, len(columns))
    require(set(columns) <= encoder.axes.keys(), "edge_columns is out of range")
    require_within("edge_counts", counts, 0, MISSING - 1)
    runs = np.split(read_array(record, "edges", np.float64, int(counts.sum())), np.cumsum(counts))
    edges = dict(zip(columns, runs, strict=False))

    n_nodes = len(read_field(record, "cut_columns", np.ndarray))
    nodes = Nodes(
        *(read_array(record, name, t, n_nodes) for name, t in zip(_SAVED, NODE_DTYPES, strict=True))
    )
    start = read_array(record, "tree_starts", np.int64, None)
    require_starts("tree_starts", start, n_nodes, 1)
    require_within("cut_columns", nodes.column, CLASS, len(encoder.n_states) - 1)
    require_within("cut_skips", nodes.skip[nodes.column == LEAF], 0, len(frequencies) - 1)
    shares = np.append(nodes.share[nodes.column != LEAF], nodes.base_share[nodes.column >= 0])
    require(((shares > 0) & (shares < 1)).all(), "a cut's share is out of range")
    # Each node but a root must be the child of one earlier node of its own tree.
    inner = np.flatnonzero(nodes.column != LEAF)
    right, ends = inner + nodes.skip[inner], start[np.searchsorted(start, inner, side="right")]
    reached = np.sort(np.concatenate((start[:-1], inner + 1, right)))
    sound = ((inner < right) & (right < ends)).all() and np.array_equal(reached, np.arange(n_nodes))
    require(sound, "cut_skips does not describe trees")
    label_start, n_labels = label_starts(encoder.n_states, edges)
    ranks = read_array(record, "label_ranks", np.uint8, len(start) - 1, n_labels)
    return Forest(Trees(nodes, start, label_start, ranks), edges, frequencies)
