"""What the benchmarks share: reading the data, timing, and printing tables."""

import argparse
import itertools
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from skdensity_trees._learners import defaults

TWENTY = [
    "nltcs",
    "msnbc",
    "kdd",
    "plants",
    "baudio",
    "jester",
    "bnetflix",
    "accidents",
    "tretail",
    "pumsb_star",
    "dna",
    "kosarek",
    "msweb",
    "book",
    "tmovie",
    "cwebkb",
    "cr52",
    "c20ng",
    "bbc",
    "ad",
]

CLASS_COLUMNS = {
    "adult": "income",
    "car": "class",
    "connect4": "class",
    "credit_approval": "class",
    "dhfr_protein_msa": None,
    "golub_leukemia": "class",
    "hapmap_chr22_snp": "population",
    "house_votes": "Class",
    "letter": "class",
    "mushroom": "class",
    "nursery": "class",
    "soybean_large": "class",
    "splice": "Class",
}


def make_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder with twenty/, tables/ and networks/")
    return parser


def run_studies(description, studies):
    """Call the functions that the command line chooses, on one thread, with the data's folder."""
    parser, by_name = make_parser(description), {study.__name__: study for study in studies}
    parser.add_argument("--studies", nargs="+", choices=by_name, default=list(by_name))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for name in options.studies:
            by_name[name](options.data)
            print()


def load_binary(data, name, split):
    """One split of one of the Twenty Datasets, as bytes."""
    folder = data / "twenty" if (data / "twenty").is_dir() else data
    path = next((folder / name).glob(f"{name}.{split}.data*"))
    return np.loadtxt(path, delimiter=",", dtype=np.uint8)


def load_table(data, name):
    frame = pd.read_csv(next((data / "tables").glob(f"{name}.csv*")), na_values="?")
    return frame.drop(columns=["id", "Instance_name"], errors="ignore")


def load_csv(data, folder, name):
    return pd.read_csv(data / folder / f"{name}.csv.gz")


def without(plans, name):
    """A change to the constants, in which one entry of a dict of plans is left out."""
    return {plans: {key: plan for key, plan in vars(defaults)[plans].items() if key != name}}


def times_as_numbers(X):
    """The taxis' times, for peers that read no dates."""
    times = X.columns.intersection(["pickup", "dropoff"])
    return X.assign(**{t: pd.to_datetime(X[t]).astype("int64").where(X[t].notna()) for t in times})


def tree_sample(n_rows, n_columns, n_states, seed=0):
    """Rows from a random tree with random tables, as bytes."""
    rng = np.random.default_rng(seed)
    cells = np.empty((n_columns, n_rows), np.uint8)
    cells[0] = rng.integers(n_states, size=n_rows)
    for column in range(1, n_columns):
        limits = rng.dirichlet(np.ones(n_states), n_states).cumsum(axis=1)[:, :-1]
        above = cells[rng.integers(column)]
        cells[column] = (rng.random((n_rows, 1)) > limits[above]).sum(axis=1)
    return np.ascontiguousarray(cells.T)


def with_missing(X, share, seed=0):
    hidden = np.random.default_rng(seed).random(X.shape) < share
    return X.mask(hidden) if isinstance(X, pd.DataFrame) else np.where(hidden, np.float32("nan"), X)


def timed(call):
    """The result of one call, and its seconds."""
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def warm_time(call, budget=0.5):
    """The median seconds of a call, after one to warm up."""
    call()
    times = [timed(call)[1]]
    while sum(times) < budget and len(times) < 200:
        times.append(timed(call)[1])
    return float(np.median(times))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def print_row(*cells, widths=(18,), digits=2):
    """One line of a table. Cells past `widths` are 12 wide."""
    texts = [f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in cells]
    sizes = itertools.chain(widths[1:], itertools.repeat(12))
    rest = (text.rjust(size) for text, size in zip(texts[1:], sizes, strict=False))
    print(texts[0].ljust(widths[0]), *rest, flush=True)
