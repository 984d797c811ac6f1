"""The densities behind a classifier, when they are this library's own."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sklearn.base import clone

from .._circuit.networks import independent_networks
from .._circuit.passes import score_in_parallel
from .._circuit.queries import joint_distribution
from .._circuit.structure import make_leaf, make_list, make_split, make_sum
from .._classes.committee import Committee
from .._classes.labelled import Labelled
from .._columns.encoder import Encoder
from .._columns.labels import fit_labels
from .._columns.tables import Layout
from .._runtime.parallel import run_tasks
from .._statistics.evidence import MAX_STATES, Evidence
from .._statistics.probabilities import safe_log
from .base import BaseDensity
from .ensemble import ensemble_of

_NO_ROWS = 1e-100  # The share of a class that has none, so that it can still be sampled.


@dataclass(frozen=True)
class ClassDensities:
    """How to fit and consult one density for each class, or one `joint` with the class last."""

    joint: bool
    n_jobs: int | None

    def fit(self, density: BaseDensity, encoder: Encoder, data: Labelled) -> list[BaseDensity]:
        if not self.joint:
            parts = [data.of_class(number).rescaled() for number in range(data.n_classes)]
            tasks = [(clone(density), encoder, part) for part in parts]
            work = density._work(data.rows)
            return run_tasks(BaseDensity._fit_states, tasks, self.n_jobs, work=work)
        rows, class_of_row, n_classes = data.rescaled().by_class()
        wider = with_class_column(encoder, n_classes)
        rows = replace(rows.with_column(class_of_row), n_states=wider.n_states, n_bins=wider.n_bins)
        return [clone(density)._fit_states(wider, rows)]

    def score(self, densities: list[BaseDensity], evidence: Evidence) -> np.ndarray:
        """log P(row | class), shape (n_rows, n_classes)."""
        score = partial(score_in_parallel, n_jobs=self.n_jobs)
        if not self.joint:
            return np.column_stack([score(density._circuit, evidence) for density in densities])
        # Class by class, since a posterior would round the unlikely ones to 0 before calibration.
        last, joint = evidence.n_columns, densities[0]
        marginal = joint_distribution(joint._circuit, [last], joint._encode_given(None))
        scores = [score(joint._circuit, evidence.with_column(k)) for k in range(len(marginal))]
        return np.column_stack(scores) - safe_log(marginal)


def committee_densities(
    committee: Committee, learned: np.ndarray, n_classes: int, encoder: Encoder, joint: bool
) -> list[BaseDensity]:
    """A class that is not among the `learned` gets the density of all the rows."""
    encoder = with_class_column(encoder, n_classes) if joint else encoder
    n_states, places = encoder.n_states, {number: at for at, number in enumerate(learned.tolist())}
    found = [committee.density_of(places.get(number), n_states) for number in range(n_classes)]
    if not joint:
        return [ensemble_of(encoder, *each) for each in found]
    last, shares = len(n_states) - 1, np.full(n_classes, _NO_ROWS)
    shares[learned] = committee.frequencies
    certain = independent_networks(n_states, np.array([last]), safe_log(np.eye(n_classes)))
    branches = [
        make_list([circuit, make_leaf(n_states, certain.part(number, number + 1))])
        for number, (circuit, _) in enumerate(found)
    ]
    split = make_split(branches, shares, last, np.arange(n_classes))
    return [ensemble_of(encoder, make_sum([split], np.ones(1)), ["classes"])]


def with_class_column(encoder: Encoder, n_classes: int) -> Encoder:
    """The encoder of a joint density, whose last column is the number of the class."""
    codec = fit_labels(np.arange(n_classes), np.ones(n_classes), MAX_STATES)
    layout = Layout("numpy", None, [np.dtype(object)])
    return replace(encoder, codecs=[*encoder.codecs, codec], layout=layout)
