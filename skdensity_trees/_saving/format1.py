"""The columns of a file of format 1, rewritten as the present format has them.

There, like codecs lay end to end, numbers had no grid, and a count had a probability for each step.
"""

from itertools import pairwise

import numpy as np

from .._columns.grid import Grid
from .._runtime.fields import Record, read_array, require, require_starts


def upgrade_codecs(groups: list[Record]) -> list[Record]:
    readers = {"labels": _split_labels, "bins": _split_bins}
    return [record for group in groups for record in readers[group["type"]](group)]


def _split_labels(group: Record) -> list[Record]:
    labels, starts = group["labels"], read_array(group, "starts", np.int64, None)
    require_starts("starts", starts, len(labels), 0)
    states = read_array(group, "states", np.uint8, len(labels))
    log_shares = read_array(group, "log_shares", np.float64, len(labels))
    return [
        {
            "type": "labels",
            "labels": labels[run],
            "states": states[run],
            "log_shares": log_shares[run],
            "grid": None,
            "guessed": False,
            "only_seen": -1,
        }
        for run in _runs(starts)
    ]


def _split_bins(group: Record) -> list[Record]:
    steps = read_array(group, "steps", np.float64, None)
    floors = read_array(group, "floors", np.float64, len(steps))
    states = read_array(group, "states", np.uint8, None)
    log_shares = read_array(group, "log_shares", np.float64, len(states))
    edges = read_array(group, "edges", np.float64, len(states) + len(steps))
    medians = read_array(group, "medians", np.float64, None)
    starts = read_array(group, "starts", np.int64, len(steps) + 1)
    median_starts = read_array(group, "median_starts", np.int64, len(steps) + 1)
    require_starts("starts", starts, len(states), 1)
    require_starts("median_starts", median_starts, len(medians), 1)
    require(np.isin(steps, (0, 0.5, 1)).all(), "steps is out of range")
    # Each codec has one more edge than pieces.
    runs = (_runs(starts + np.arange(len(starts))), _runs(starts), _runs(median_starts))
    records = []
    for ends, pieces, bins, step, floor in zip(*runs, steps.tolist(), floors.tolist(), strict=True):
        grid = Grid(0.0, step or 1.0, rounded=step > 0)
        points = np.flatnonzero(np.diff(edges[ends]) == 0)
        records.append(
            {
                "type": "numbers",
                "kind": "count" if step else "measurement",
                "categories": medians[bins],
                "grid": grid.describe(),
                "edges": edges[ends] / grid.step,
                "states": states[pieces],
                "log_shares": log_shares[pieces],
                "scales": np.zeros(len(states[pieces])),
                "repeated": edges[ends][points],
                "repeated_pieces": points,
                "bounds": np.array([floor, np.inf]),
                "steps_only": step > 0,
            }
        )
    return records


def _runs(starts: np.ndarray) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(starts.tolist())]
