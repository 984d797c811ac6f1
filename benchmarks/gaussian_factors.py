"""What Gaussian factors do on real tables beyond their likelihood, and what they cost."""

import resource
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from common import load_csv, load_table, print_row, run_studies, timed, warm_time, with_missing
from scipy import sparse
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.mixture import GaussianMixture

from skdensity_trees import EnsembleDensity, RPTDensity, TreeMixtureDensity, load
from skdensity_trees._learners import defaults

MODELS = {
    "ensemble": EnsembleDensity(random_state=0),
    "mixture": TreeMixtureDensity(random_state=0),
    "ensemble, bins": EnsembleDensity(numeric_model="bins", random_state=0),
}
report = partial(print_row, widths=(28,))


def trips(data):
    report("taxis: percent of samples", "end first", "total short", "fit, s")
    taxis = load_csv(data, "mixed", "taxis")
    for name, model in MODELS.items():
        _, seconds = timed(partial(model.fit, taxis))
        drawn = model.sample(50_000, random_state=0)
        short = drawn.total < drawn.fare + drawn.tip + drawn.tolls - 0.005
        report(name, 100 * (drawn.dropoff < drawn.pickup).mean(), 100 * short.mean(), seconds)


def split_diamonds(data):
    diamonds = load_csv(data, "mixed", "diamonds").sample(20_000, random_state=0)
    return diamonds[:16_000], diamonds[16_000:]


def prices(data):
    report("price of 4,000 diamonds", "mean error", "root square", "fit, s", "predict, s")
    train, test = split_diamonds(data)

    def measure(name, fit, predict):
        _, fitting = timed(fit)
        found, predicting = timed(predict)
        errors = np.abs(found - test.price)
        report(name, errors.mean(), np.sqrt(np.mean(errors**2)), fitting, predicting, digits=1)

    typed = pd.concat((train, test)).astype(dict.fromkeys(["cut", "color", "clarity"], "category"))
    typed, boosting = typed.drop(columns="price"), HistGradientBoostingRegressor(random_state=0)
    fit = partial(boosting.fit, typed[:16_000], train.price)
    measure("boosting", fit, partial(boosting.predict, typed[16_000:]))
    hidden = test.assign(price=np.nan)
    for name, model in MODELS.items():
        measure(name, partial(model.fit, train), lambda: model.impute(hidden).price)  # noqa: B023


def size(data):
    """The default ensemble, and the same if large members of little weight are kept."""
    report("16,000 diamonds", "score", "file, MB", "loaded, MB", "one row, ms", "fit, s")
    train, test = split_diamonds(data)
    for weight in (defaults.WEIGHT_PER_MILLION, 0.0):
        with mock.patch.object(defaults, "WEIGHT_PER_MILLION", weight):
            model, seconds = timed(partial(clone(MODELS["ensemble"]).fit, train))
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder) / "model")
            model.score(test[:1])  # Or compiling would be traced.
            tracemalloc.start()
            (model := load(path)).score(test[:1])
            sizes = path.stat().st_size / 1e6, tracemalloc.get_traced_memory()[0] / 1e6
            tracemalloc.stop()
        one_row = 1000 * warm_time(partial(model.score_samples, test[:1]))
        report(
            f"WEIGHT_PER_MILLION={weight}", model.score(test), *sizes, one_row, seconds, digits=3
        )


def marginal_error(model, rows, column):
    """The mean distance from the sum of the completions, which run far past the column's ends."""
    step, (low, high) = (
        model._encoder.codecs[column].grid.step,
        rows.iloc[:, column].agg(["min", "max"]),
    )
    values = low + step * np.arange(-100, (high - low) / step + 100)
    if model.column_kinds_[column] == "categorical":
        values = model.categories_[column]
    rows, name = rows[:20], rows.columns[column]
    completions = rows.loc[rows.index.repeat(len(values))].assign(**{name: np.tile(values, 20)})
    sums = logsumexp(model.score_samples(completions).reshape(20, -1), axis=1) + np.log(step)
    return np.abs(sums - model.score_samples(rows.assign(**{name: np.nan}))).mean()


def marginals(data):
    report("a marginal's error, nats", "ensemble", "worst", "mixture", "worst")
    tables = {name: load_csv(data, "numeric", name) for name in ("pima", "vehicle", "wine_red")}
    tables |= {
        name: load_csv(data, "mixed", name) for name in ("penguins", "diamonds", "beijing.train")
    }
    tables["letter"], results = load_table(data, "letter"), []
    for name, table in tables.items():
        table = table.dropna().drop_duplicates().sample(frac=1, random_state=0)[:5000]
        results.append([])
        for model in (EnsembleDensity(n_estimators=16, random_state=0), MODELS["mixture"]):
            model.fit(table[20:])
            grids = {at: model._encoder.codecs[at].grid for at in model._encoder.axes}
            # Columns of finer steps take long to sum, and err less.
            errors = [
                marginal_error(model, table, at)
                for at, grid in grids.items()
                if grid.rounded and np.ptp(table.iloc[:, at]) < 1500 * grid.step
            ]
            results[-1] += [np.mean(errors), np.max(errors)]
        report(name, *results[-1], digits=3)
    report("mean", *np.mean(results, axis=0), digits=3)


def make_measurements(n_rows, n_columns):
    """Four clusters, in each of which the columns share a few hidden causes."""
    rng, n_causes = np.random.default_rng(0), min(20, n_columns // 3)
    cluster, causes = rng.integers(4, size=n_rows), rng.normal(size=(n_rows, n_causes))
    X = rng.normal(size=(4, n_columns))[cluster] + rng.normal(size=(n_rows, n_columns))
    for number in range(4):
        X[cluster == number] += causes[cluster == number] @ rng.normal(size=(n_causes, n_columns))
    return X


FITTED = {
    "Chow-Liu": TreeMixtureDensity(strategy="chow_liu", numeric_model="gaussian"),
    "RPT": RPTDensity(numeric_model="gaussian", random_state=0),
    "mixture": MODELS["mixture"],
    "ensemble of 16": EnsembleDensity(n_estimators=16, random_state=0),
}


def growth(data):
    report("fit on 12 columns, s", "1,000 rows", "10,000", "100,000")
    for name, model in FITTED.items():
        model.fit(make_measurements(2000, 12))
        tables = (make_measurements(n_rows, 12) for n_rows in (1000, 10_000, 100_000))
        report(name, *(timed(partial(model.fit, X))[1] for X in tables))


def wide(data):
    report("fit on 400 × 10,000", "seconds", "peak GB")
    X = make_measurements(400, 10_000)
    for name, model in FITTED.items():
        _, seconds = timed(partial(clone(model).fit, X))
        report(name, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)


def interfaces(data):
    report("16 components, 20,000 × 12", "peer, ms", "array", "frame", "sparse")
    X = make_measurements(20_000, 12)
    peer, forms = GaussianMixture(16, random_state=0), (np.asarray, pd.DataFrame, sparse.csr_array)
    ours = [TreeMixtureDensity(16, numeric_model="gaussian", random_state=0) for _ in forms]
    jobs = {
        "fit": ("fit", X),
        "score": ("score_samples", X),
        "score one row": ("score_samples", X[:1]),
        "score, a fifth missing": ("score_samples", with_missing(X, 0.2)),
        "impute a fifth": ("impute", with_missing(X, 0.2)),
        "sample": ("sample", 20_000),
    }
    for title, (method, argument) in jobs.items():
        given = [argument if method == "sample" else form(argument) for form in forms]
        calls = [
            partial(getattr(model, method), each) for model, each in zip(ours, given, strict=True)
        ]
        can = not np.isnan(argument).any()
        of_peer = 1000 * warm_time(partial(getattr(peer, method), argument)) if can else ""
        report(title, of_peer, *(1000 * warm_time(call) for call in calls))


if __name__ == "__main__":
    run_studies(__doc__, [trips, prices, size, marginals, growth, interfaces, wide])
