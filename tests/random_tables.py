"""Random mixed tables with the features that defaults must get right, and known generators."""

from typing import NamedTuple

import numpy as np
import pandas as pd

EXTREME_VALUE = 7_654_321.09
ROW_COUNTS = (30, 60, 150, 400, 1500, 5000)


class RandomTable(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame  # new rows of the same source, without the extreme value
    identifier_columns: list[str]


def make_names(rng, n_names):
    syllables = rng.choice(["ka", "lo", "mi", "ren", "tu", "vas", "or", "bel"], (n_names, 8))
    return np.array(["".join(parts).title() for parts in syllables], object)


def make_people(rng, n_people):
    names = make_names(rng, n_people)
    return pd.DataFrame(
        {
            "name": names,
            "email": [f"{name.lower()}@example.org" for name in names],
            "phone": rng.integers(2 * 10**9, 10**10, n_people).astype(str),
        }
    )


def make_random_table(seed):
    """Return a table of 30 to 5,000 rows whose columns depend on a hidden group."""
    rng = np.random.default_rng(seed)
    n_train = ROW_COUNTS[seed % len(ROW_COUNTS)]
    n_rows = n_train + 1000
    groups = rng.choice(3, n_rows, p=rng.dirichlet([3, 3, 3]))
    columns = {}
    for index in rng.choice(len(COLUMN_MAKERS), rng.integers(2, 6), replace=False):
        columns |= COLUMN_MAKERS[index](rng, groups * (rng.random() < 0.7))
    table = pd.DataFrame(columns)
    identifier_columns = []
    if rng.random() < 0.4:  # A panel: each person has one to three consecutive rows.
        people = make_people(rng, n_rows)
        people = people.loc[people.index.repeat(rng.integers(1, 4, n_rows))][:n_rows]
        table = table.assign(name=people.name.to_numpy(), email=people.email.to_numpy())
        identifier_columns = ["name", "email"]
    train, test = table[:n_train].copy(), table[n_train:]
    targets = [name for name in ("income", "length", "spending") if name in train]
    if targets and rng.random() < 0.5:
        train.loc[rng.integers(n_train), targets[0]] = EXTREME_VALUE
    return RandomTable(train, test, identifier_columns)


def make_catalogue(rng, groups):
    n_products = rng.integers(4, 15)
    products = (rng.integers(n_products, size=len(groups)) + groups) % n_products
    return {
        "product": np.array([f"product {index}" for index in range(n_products)])[products],
        "price": rng.uniform(1, 200, n_products).round(2)[products],
    }


def make_rare_categories(rng, groups):
    plans = rng.choice(["basic", "plus", "gold", "vip"], len(groups), p=[0.7, 0.285, 0.01, 0.005])
    is_rare = np.isin(plans, ["gold", "vip"])
    return {"plan": plans, "amount": rng.lognormal(3 + 2 * is_rare + 0.3 * groups, 0.5).round(2)}


def make_zero_inflated(rng, groups):
    is_positive = rng.random(len(groups)) < rng.uniform(0.1, 0.6) + 0.1 * groups
    return {"spending": (rng.lognormal(4, 1, len(groups)) * is_positive).round(2)}


def make_linear_pair(rng, groups):
    length = rng.normal(50 + 10 * groups, 8)
    return {"length": length, "width": 2 * length + rng.normal(size=len(groups))}


def make_income(rng, groups):
    return {"income": rng.lognormal(10.5 + 0.4 * groups, 0.5).round(2)}


def make_capped_score(rng, groups):
    return {"score": rng.normal(rng.uniform(70, 100) + 3 * groups, 15).round().clip(0, 100)}


def make_count(rng, groups):
    return {"visits": rng.poisson(rng.choice([0.5, 4, 30]) * (1 + groups))}


def make_categories(rng, groups):
    n_categories = rng.integers(2, 12)
    tables = rng.dirichlet(np.full(n_categories, 0.7), 3).cumsum(axis=1)[:, :-1]
    codes = (rng.random((len(groups), 1)) > tables[groups]).sum(axis=1)
    return {"region": np.char.add("region ", codes.astype(str))}


def make_flag(rng, groups):
    return {"flag": rng.random(len(groups)) < rng.uniform(0.02, 0.4) + 0.2 * groups}


COLUMN_MAKERS = (
    make_catalogue,
    make_rare_categories,
    make_zero_inflated,
    make_linear_pair,
    make_income,
    make_capped_score,
    make_count,
    make_categories,
    make_flag,
)
