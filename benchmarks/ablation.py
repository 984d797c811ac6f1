"""What each tuned constant of the learners, and each kind of ensemble member, is worth.

Each line changes one thing, and gives the change in validation log-likelihood, in percent of what
independent columns lose: the mean over all the tables, over each group, and the worst table.
"""

import warnings
import zlib
from collections import Counter
from unittest import mock

import numpy as np
from common import load_binary, load_csv, load_table, make_parser, print_row, timed, with_missing
from sklearn.model_selection import train_test_split
from sklearn.utils.parallel import Parallel, delayed

from skdensity_trees import EnsembleDensity, RPTDensity, TreeMixtureDensity
from skdensity_trees._circuit.passes import log_likelihood
from skdensity_trees._estimators import ensemble
from skdensity_trees._learners import defaults
from skdensity_trees._learners.base_learners import bin_learners, default_base_learners

MODELS = {
    "tree": TreeMixtureDensity(strategy="chow_liu"),
    "rpt": RPTDensity(),
    "em": TreeMixtureDensity(numeric_model="bins"),
    "ensemble": EnsembleDensity(n_estimators=16, numeric_model="bins"),
    "with rows": EnsembleDensity(n_estimators=16, keep_rows=True, numeric_model="bins"),
    # These two are tried on tables of numbers alone.
    "gaussian": TreeMixtureDensity(numeric_model="gaussian"),
    "gaussians": EnsembleDensity(n_estimators=10, numeric_model="gaussian"),
}
KINDS = [learner.name for learner in bin_learners(keep_rows=True)]
NETWORKS = [*defaults.CLUSTER_MIXTURES, *defaults.RPT_LEAVES]

# The model, the change, and the kinds of member that it touches.
VARIANTS = [
    ("tree", {"SELECTION_FACTOR": 1.0}),
    ("tree", {"SELECTION_LUCK": 0.0}),
    ("tree", {"NEARNESS": 0.0}),
    ("tree", {"NEAR_PRIOR": 1.0}),
    ("rpt", {"seed": 1}),
    ("rpt", {"STRENGTHS": (8.0,)}),
    ("rpt", {"PRIOR_WEIGHTS": (0.4,)}),
    ("rpt", {"TRANSFER": 0.0}),
    ("rpt", {"RPT_PRIOR_ROWS": 8.0}),
    ("rpt", {"STRUCTURE_PRIOR_EVEN": 1.0}),
    ("rpt", {"CHANCE_PARAMETERS": 0}),
    ("rpt", {"N_LINKS": 8}),
    ("rpt", {"N_SWEEPS": 0}),
    ("rpt", {"N_CANDIDATES": 12}),
    ("rpt", {"START_LINKS": 40}),
    ("rpt", {"FEW_PARENTS": 0}),
    ("rpt", {"CELLS_PER_NAT": (1e9, 1e9)}),
    ("rpt", {"PARENT_COST": 0.0}),
    ("rpt", {"BRANCH_SEARCH_GAIN": 0.0}),
    ("rpt", {"SHARED_EFFECT": (8.0, 0.0, 16.0)}),
    ("rpt", {"GROUPS_PER_CUBE_ROOT": 255}),
    ("rpt", {"REGULARISATIONS": ()}),
    ("rpt", {"VALIDATION_SHARE": 0.5}),
    ("rpt", {"BRANCH_SHRINKAGE": 0.01}),
    ("rpt", {"SPLIT_PATIENCE": 0}),
    ("rpt", {"SPLIT_MARGIN": 0.0}),
    ("rpt", {"STRUCTURE_ROUNDS": 1}),
    ("rpt", {"COPY_TOLERANCE": 1.0}),
    ("rpt", {"TREE_ERROR": 0.0}),
    ("em", {"seed": 1}),
    ("em", {"ROWS_TO_HOLD_OUT": 1}),
    ("em", {"RACE_STANDARD_ERRORS": 0.0}),
    ("em", {"MAX_MATCHING_STEPS": 0}),
    ("em", {"LEAST_GAIN": 0.0}),
    ("em", {"CLUSTER_FOLDS": 2}),
    ("em", {"CLUSTER_SWEEPS": 2}),
    ("em", {"CLUSTER_PRIOR_ROWS": 0.5}),
    ("em", {"SHARPNESS": 1.0}),
    ("em", {"EM_FIRST_SMOOTHING": 32.0, "EM_FIRST_SHRINKAGE": 0.0}),
    ("em", {"EM_FIRST_PENALTY": 0.0}),
    ("em", {"EM_PATIENCE": 1}),
    ("em", {"NEGLIGIBLE_RESPONSIBILITY": 0.0}),
    ("em", {"EXACT_STEPS": 100}),
    ("ensemble", {"seed": 1}, KINDS),
    *(("ensemble", {"without": kind}) for kind in KINDS if "noise" not in kind),
    ("ensemble", {"STACKING_PRIOR": 5.0}),
    ("ensemble", {"ALLOTMENT_POWER": 1.0}),
    ("ensemble", {"WEIGHT_PER_MILLION": 0.0}),
    ("ensemble", {"TRANSFER": 0.0}, KINDS),
    ("ensemble", {"ROWS_TO_SEARCH": np.inf}, [*NETWORKS, "pruned RPT"]),
    ("ensemble", {"MEMBER_LINKS": 40}, NETWORKS),
    ("ensemble", {"EM_MEMBER_TREES": 16}, ["EM mixture"]),
    ("ensemble", {"EM_MEMBER_SHRINKAGE": 40.0}, ["EM mixture"]),
    ("ensemble", {"PLAIN_TREES": (4, 5)}, ["plain trees"]),
    *(("with rows", {"without": kind}) for kind in KINDS if "noise" in kind),
    *(
        ("gaussian", change)
        for change in (
            {"seed": 1},
            {"MASS_SHARE": 2.0},
            {"FORESEEN_MASS": 0.0},
            {"TOP_SHARE": 1.0},
            {"LOG_SHIFTS": ()},
            {"ASINH_WIDTHS": ()},
            {"BEND_MARGIN": 0.0, "STRAIGHT_MARGIN": 0.0},
            {"LIMIT_MARGIN": 10.0},
            {"DISTINCT_SHARE": 0.0},
            {"BEND_COST": 0.0, "PIECE_COST": 0.0},
            {"MAP_SWEEPS": 0},
            {"SHIFTER_GAIN": np.inf},
            {"RIDGE_ROWS": 0.0},
            {"POOLED_ROWS": 0.02},
            {"EFFECT_ROWS": 0.1},
            {"MASS_PRIOR_SHARE": 1.0},
            {"LEAST_CELL_VARIANCE": 3.0},
            {"PARENT_CELL_VARIANCE": 0.0},
            {"START_BLUR": 10.0},
            {"RARE_COMBINATION_RATIO": 1e9},
            {"MAX_ROWS_FOR_FULL_TRIALS": 0},
            {"SPIKE_RATIO": 1e9},
            {"GAUSSIAN_TRIAL_STEPS": 24},
        )
    ),
    ("gaussians", {"NARROWING": 0.0}, list(defaults.GAUSSIAN_MIXTURES)),
    *(("gaussians", {"without": kind}) for kind in defaults.GAUSSIAN_MIXTURES),
]


def load_tables(data):
    """By (group, name): rows to fit on and to validate on. Test rows are never read."""

    def binary(name, n_rows):
        train, valid = (load_binary(data, name, part)[:, :300] for part in ("train", "valid"))
        return train[:n_rows], valid[:3000]

    def split(frame, n_rows=4000):
        rest, _ = train_test_split(frame, test_size=0.2, random_state=0)
        train, valid = train_test_split(rest, test_size=0.25, random_state=1)
        return train[:n_rows], valid[:3000]

    tables = {}
    for name in ["nltcs", "plants", "baudio", "dna", "accidents", "pumsb_star", "book", "ad"]:
        tables["binary", name] = binary(name, 4000)
    for name, n_rows in {
        "book": 50,
        "jester": 60,
        "cwebkb": 100,
        "plants": 100,
        "bnetflix": 400,
    }.items():
        tables["few rows", name] = binary(name, n_rows)
    tables["few rows", "golub"] = split(load_table(data, "golub_leukemia").iloc[:, :300])
    for name in ["connect4", "splice", "soybean_large", "nursery", "mushroom", "car"]:
        tables["labels", name] = split(load_table(data, name))
    tables["labels", "hapmap"] = split(load_table(data, "hapmap_chr22_snp").iloc[:, :200])
    tables["labels", "dhfr"] = split(load_table(data, "dhfr_protein_msa").iloc[:, :40], 1500)
    for name in ["adult", "letter", "credit_approval"]:
        tables["numbers", name] = split(load_table(data, name))
    for name in ["magic", "wine_white", "vehicle", "pima"]:
        tables["numbers", name] = split(load_csv(data, "numeric", name).drop_duplicates())
    tables["numbers", "diamonds"] = split(load_csv(data, "mixed", "diamonds"))
    for name in ["sonar", "ionosphere", "segment"]:
        tables["numbers", name] = split(load_csv(data, "numeric", name).drop_duplicates())
    for name in ["taxis", "shoppers.train"]:
        tables["numbers", name] = split(load_csv(data, "mixed", name).drop_duplicates())
    for group, name in [("binary", "nltcs"), ("binary", "dna"), ("labels", "connect4")]:
        train, valid = tables[group, name]
        tables["missing", name] = with_missing(train[:1500], 0.2), valid
    return tables


def paired_members(change, touched, fitted):
    """The default kinds of member. Those that a change leaves alone are not fitted again."""
    n_calls = Counter()

    def paired(learner):
        def learn(rows, _):
            n_calls[learner.name, rows.total] += 1
            key = repr((learner.name, rows.total, n_calls[learner.name, rows.total]))
            rng = np.random.default_rng([zlib.crc32(key.encode()), change.get("seed", 0)])
            if learner.name in touched:
                return learner.learn(rows, rng)
            if key not in fitted:
                fitted[key] = learner.learn(rows, rng)
            return fitted[key]

        return learner._replace(learn=learn)

    return lambda *arguments: [
        paired(each)
        for each in default_base_learners(*arguments)
        if each.name != change.get("without")
    ]


def measure_table(train, valid, variants):
    """For each variant, its gain and its time as a multiple."""
    warnings.simplefilter("ignore")
    independent = RPTDensity(max_parents=0, max_depth=0).fit(train)
    states = independent._encode(independent._read(valid)).evidence
    scale, fitted = -log_likelihood(independent._circuit, states).mean() / 100, {}

    def measure(name, change, touched=()):
        constants = {key: value for key, value in change.items() if key.isupper()}
        members = paired_members(change, touched, fitted)
        with (
            mock.patch.dict(vars(defaults), constants),
            mock.patch.object(ensemble, "default_base_learners", members),
        ):
            seeds = 10 * change.get("seed", 0) + np.arange(3 if name == "rpt" else 1)
            scores, seconds = timed(
                lambda: [
                    MODELS[name].set_params(random_state=seed).fit(train).score(valid)
                    for seed in seeds
                ]
            )
        return np.mean(scores), seconds

    plain = {name: measure(name, {}) for name in dict.fromkeys(name for name, *_ in variants)}
    results = []
    for variant in variants:
        (score, seconds), (plain_score, plain_seconds) = measure(*variant), plain[variant[0]]
        results.append([(score - plain_score) / scale, seconds / plain_seconds])
    return results


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    options = parser.parse_args()
    tables = load_tables(options.data)
    of_numbers = {key: pair for key, pair in tables.items() if key[0] == "numbers"}
    for is_gaussian, chosen in enumerate((tables, of_numbers)):
        variants = [
            variant
            for variant in VARIANTS
            if variant[0] in options.models and variant[0].startswith("gaussian") == is_gaussian
        ]
        if variants:
            report(chosen, variants)


def report(tables, variants):
    tasks = (delayed(measure_table)(*pair, variants) for pair in tables.values())
    gains, times = np.transpose(Parallel(n_jobs=2)(tasks))
    of_table = np.array([group for group, _ in tables])
    groups = list(dict.fromkeys(of_table))
    widths = (62, *[9] * 8)
    print_row("change", "all", *groups, "worst", "time", widths=widths)
    for (name, change, *_), gain, time in zip(variants, gains, times, strict=True):
        title = f"{name}: " + ", ".join(f"{key}={value}" for key, value in change.items())
        by_group = (gain[of_table == group].mean() for group in groups)
        spent = np.median(time) if name in ("rpt", "em", "gaussian") else ""
        print_row(title, gain.mean(), *by_group, gain.min(), spent, widths=widths)


if __name__ == "__main__":
    main()
