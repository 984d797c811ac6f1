"""Wide, long, small and parallel jobs, interrupts and limits. Needs Linux.

Each study that reports memory runs in a process of its own.
"""

import argparse
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import print_row, timed, tree_sample, warm_time, with_missing
from gaussian_factors import make_measurements
from operations import INTERFACES, STRATEGIES, chow_liu, make_table
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import CategoricalNB

from skdensity_trees import (
    DensityClassifier,
    DensityOutlierDetector,
    EnsembleDensity,
    RPTDensity,
    TreeMixtureDensity,
)

report = partial(print_row, widths=(52,))


def models():
    densities = {name: TreeMixtureDensity(strategy=name) for name in STRATEGIES}
    densities |= {"rpt": RPTDensity(), "ensemble": EnsembleDensity(n_estimators=8)}
    densities["classifier"] = DensityClassifier()
    return {name: model.set_params(random_state=0) for name, model in densities.items()}


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def wide_tree():
    X = tree_sample(200, 20_000, 3)
    chow_liu().fit(X[:, :10])
    report(
        "Chow-Liu, 200 × 20,000: seconds, peak MB",
        timed(lambda: chow_liu().fit(X))[1],
        peak_megabytes(),
    )


def wide():
    X, y = make_table(400, 10_000, 3)
    X = with_missing(X, 0.1)
    for name, model in models().items():
        if name != "ensemble":
            seconds = timed(partial(model.fit, X, y))[1]
            report(f"{name}, 400 × 10,000, missing: seconds, peak MB", seconds, peak_megabytes())


def wide_ensemble():
    tables = {"labels": make_table(400, 10_000, 3)[0], "numbers": make_measurements(400, 10_000)}
    for name, X in tables.items():
        model = EnsembleDensity(random_state=0).fit(X[:, :10])
        seconds = timed(partial(model.fit, X))[1]
        report(f"ensemble, 400 × 10,000 {name}: seconds, peak MB", seconds, peak_megabytes())


def long_tree():
    with tempfile.TemporaryDirectory() as folder:
        path, part = Path(folder) / "rows", tree_sample(100_000, 100, 2)
        with path.open("wb") as file:
            file.writelines(part.tobytes() for _ in range(100))
        X = np.memmap(path, np.uint8, "r", shape=(10_000_000, 100))
        chow_liu().fit(part).score(part)
        before = peak_megabytes()
        model, seconds = timed(lambda: chow_liu().fit(X))
        beyond = peak_megabytes() - before - X.nbytes / 2**20
        report("Chow-Liu, 10 million × 100: seconds, MB added beyond X", seconds, beyond)
        report("scoring it: seconds", timed(lambda: model.score(X))[1])


def growth():
    X, y = make_table(200_000, 30, 3)
    report("seconds for rows:", "20,000", "200,000", "ratio")
    for name, model in models().items():
        model.fit(X[:500], y[:500])
        few, many = (
            min(
                timed(partial(model.fit, X[:n], y[:n]))[1]
                for _ in range(1 + 2 * (name in STRATEGIES[:4]))
            )
            for n in (20_000, 200_000)
        )
        report(name, few, many, many / few, digits=3)


def small():
    X, y = make_table(100_000, 100, 3)
    naive, frame = CategoricalNB().fit(X, y), INTERFACES["categorical"](X)
    theirs = warm_time(partial(naive.predict_proba, X[:1]))
    report("one row of 100 columns, ms:", "ours", "naive Bayes", "ratio")
    densities = models() | {"ensemble": EnsembleDensity(random_state=0)}
    for name in ("chow_liu", "em", "rpt", "ensemble"):
        ours = warm_time(partial(densities[name].fit(X[:5000]).score_samples, X[:1]))
        report(name, 1000 * ours, 1000 * theirs, ours / theirs)
    numbers = make_measurements(1000, 100)
    ours = warm_time(partial(densities["ensemble"].fit(numbers).score_samples, numbers[:1]))
    report("ensemble, numbers", 1000 * ours)
    report("100,000 × 100, Chow-Liu, ms:", "categorical", "bytes", "ratio")
    fits = [warm_time(partial(chow_liu().fit, table)) for table in (frame, X)]
    scores = [warm_time(partial(chow_liu().fit(t).score_samples, t)) for t in (frame, X)]
    for name, (of_frame, of_bytes) in {"fit": fits, "score": scores}.items():
        report(name, 1000 * of_frame, 1000 * of_bytes, of_frame / of_bytes)


def parallel():
    """Each case has a few seconds of work, and then 100 rows. Times are the lesser of two."""
    (labels, y), numbers = make_table(20_000, 200, 3), make_measurements(20_000, 20)
    cases = {
        "chow_liu": (TreeMixtureDensity(strategy="chow_liu"), tree_sample(400, 10_000, 3)),
        "bagging": (TreeMixtureDensity(60, strategy="bagging"), labels),
        "em, 32 trees": (TreeMixtureDensity(32, smoothing=1, shrinkage=10, edge_penalty=1), labels),
        "em": (TreeMixtureDensity(), labels),
        "em, numbers": (TreeMixtureDensity(), numbers),
        "rpt": (RPTDensity(), labels),
        "ensemble": (EnsembleDensity(), labels[:2000, :100]),
        "ensemble, numbers": (EnsembleDensity(n_estimators=16), numbers[:3000]),
        "classifier": (DensityClassifier(), labels),
        "detector": (DensityOutlierDetector(), numbers),
    }
    report("seconds with n_jobs:", "1", "2", "ratio", "same model")
    for name, (model, X) in cases.items():
        model.set_params(random_state=0)
        for rows, classes in ((X, y[: len(X)]), (X[:100, :100], y[:100])):
            seconds, answers = np.full(2, np.inf), []
            for n_jobs in (2, 1, 2, 1):
                fit = partial(model.set_params(n_jobs=n_jobs).fit, rows, classes)
                seconds[n_jobs - 1] = min(seconds[n_jobs - 1], timed(fit)[1])
                answer = model.predict_proba if name == "classifier" else model.score_samples
                answers.append(answer(rows[:99]))
            title = f"{name}, {len(rows):,} × {rows.shape[1]:,}"
            report(title, *seconds, seconds[0] / seconds[1], np.array_equal(*answers[:2]))


def nested():
    X, _ = make_table(10_000, 200, 3)
    for n_jobs in (1, 1, 2):  # The first starts the processes.
        model = EnsembleDensity(n_estimators=4, random_state=0, n_jobs=n_jobs)
        search = GridSearchCV(model, {"n_bins": [4]}, cv=2, n_jobs=2, refit=False)
        report(f"n_jobs={n_jobs} inside GridSearchCV(n_jobs=2)", timed(partial(search.fit, X))[1])


def interrupt():
    X, y = make_table(3000, 8000, 3)
    for name in ("chow_liu", "em", "rpt", "ensemble"):
        model = models()[name].set_params(n_jobs=2).fit(X[:300, :9])
        start = time.perf_counter()
        threading.Timer(1.0, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
        try:
            model.fit(X, y)
            time.sleep(2)
            report(f"{name} finished before the interrupt")
        except KeyboardInterrupt:
            report(f"{name}: seconds from Ctrl-C to the stop", time.perf_counter() - start - 1)


def limits():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    many_states = np.tile(np.arange(250, dtype=np.uint8)[:, None], 200)
    labels = {"column_kinds": "categorical", "max_categories": 255}
    chow_liu(**labels).fit(many_states[:, :2])
    attempts = [
        partial(chow_liu().fit, np.zeros((2, 300_000), np.uint8)),
        partial(chow_liu().fit, np.broadcast_to(np.uint8(0), (10**8, 100))),
        partial(chow_liu(max_categories=1000).fit, many_states),
        partial(TreeMixtureDensity(1000, **labels).fit, many_states),
        partial(TreeMixtureDensity(strategy="constraint").fit, np.zeros((2, 20_000), np.uint8)),
    ]
    for attempt in attempts:
        start = time.perf_counter()
        try:
            attempt()
            print("not refused")
        except ValueError as error:
            print(f"{time.perf_counter() - start:.2f} s, under a cap of 1 GB: {error}")


STUDIES = {
    study.__name__: study
    for study in (
        *(wide_tree, wide, wide_ensemble, long_tree, growth, small),
        *(parallel, nested, interrupt, limits),
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", choices=STUDIES)
    study = parser.parse_args().study
    if study:
        STUDIES[study]()
    else:
        for name in STUDIES:
            subprocess.run([sys.executable, "-W", "ignore", __file__, name], check=True)
