"""No estimator stores an identifier, or a numeric value of under five observations."""

import uuid
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from skdensity_trees import DensityClassifier, RPTDensity, TreeMixtureDensity
from skdensity_trees._circuit.gaussian_leaves import GaussianLeaves
from skdensity_trees._circuit.monotone_maps import positions_of
from skdensity_trees._statistics.disclosure import find_rounded_range, round_between

from ..helpers import rngs
from ..random_tables import EXTREME_VALUE, make_names, make_people
from .defaults import (
    find_saved_text,
    fit_estimator,
    list_densities,
    measure_distances,
    read_saved_numbers,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def make_panel(rng, rows_per_person):
    people = make_people(rng, 300)
    people["integer_phone"] = people.phone.astype(np.int64) - 1
    panel = people.loc[people.index.repeat(rows_per_person)].reset_index(drop=True)
    return panel.assign(amount=rng.lognormal(3, 1, len(panel)).round(2))


def collect_warnings(X, **parameters):
    with warnings.catch_warnings(record=True, action="always") as caught:
        RPTDensity(**parameters).fit(X)
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize("is_balanced", [True, False])
def test_people_in_a_panel_are_neither_stored_nor_sampled(
    make_estimator, is_balanced, rng, tmp_path
):
    X = make_panel(rng, 2 if is_balanced else 1 + rng.poisson(1, 300))
    estimator = fit_estimator(make_estimator(), X)
    assert not find_saved_text(estimator, [*X.name, *X.email, *X.phone], tmp_path)
    saved_numbers = read_saved_numbers(estimator, 3, tmp_path)
    assert measure_distances(saved_numbers, X.integer_phone).min() >= 1
    samples = np.asarray(list_densities(estimator)[0].sample(1000, 0))
    assert not set(samples[:, :4].ravel()) & set(X.iloc[:, :4].to_numpy().ravel())


@pytest.mark.parametrize("rows_per_person", [3, 40])
def test_declared_identifier_stores_no_value(make_default_density, rows_per_person, rng, tmp_path):
    X = make_panel(rng, rows_per_person)[["name", "integer_phone", "amount"]][:900]
    kinds = dict.fromkeys(["name", "integer_phone"], "identifier")
    density = make_default_density(column_kinds=kinds).fit(X)
    assert not find_saved_text(density, X.name, tmp_path)
    assert measure_distances(read_saved_numbers(density, 1, tmp_path), X.integer_phone).min() >= 1
    assert not density.sample(1000, 0).isin(X.to_dict("list"))[list(kinds)].any(axis=None)


@pytest.mark.parametrize("n_names", [19, 22])
def test_few_unique_names_are_not_stored(make_estimator, n_names, rng, tmp_path):
    X = pd.DataFrame({"name": make_names(rng, n_names), "age": rng.integers(18, 80, n_names)})
    assert not find_saved_text(fit_estimator(make_estimator(), X), X.name, tmp_path)


def test_folds_take_the_kinds_of_the_full_table(make_estimator, rng, tmp_path):
    X = pd.DataFrame({"name": make_names(rng, 16), "size": rng.normal(size=16)})
    X = pd.concat([X, X[:3].assign(size=rng.normal(size=3))])
    densities = list_densities(fit_estimator(make_estimator(), X))
    kinds = {tuple(density.column_kinds_[:2]) for density in densities}
    assert kinds == {("identifier", "measurement")}


def test_addresses_among_a_common_value_are_not_stored(make_estimator, rng, tmp_path):
    addresses = make_people(rng, 15).email.tolist()
    X = pd.DataFrame({"contact": addresses + ["none"] * 285, "age": rng.integers(18, 80, 300)})
    estimator = fit_estimator(make_estimator(), X)
    assert find_saved_text(estimator, X.contact, tmp_path) == {"none"}


PERSONAL_FORMATS = [
    "user{}@example.co.uk",
    "Ann Lee <ann.{}+news@example.org>",
    "212555010{}",
    "(212) 555-010{}",
    "212-555-010{} x12",
    "1.212.555.010{}",
    "+44 20 7946 095{}",
    "+4930123456{}",
    "020 7946 095{}",
    "06.12.34.56.7{}",
    str(uuid.UUID(int=12345))[:-1] + "{}",
]


@pytest.mark.parametrize("template", PERSONAL_FORMATS)
@pytest.mark.parametrize("dtype", ["str", "category"])
def test_personal_formats_are_not_stored_at_any_number_of_rows(template, dtype, rng, tmp_path):
    values = [template.format(digit) for digit in range(5)]
    X = pd.DataFrame({"contact": rng.choice(values, 1000), "x": rng.normal(size=1000)})
    with pytest.warns(UserWarning, match="'contact'"):
        density = RPTDensity().fit(X.astype({"contact": dtype}))
    assert not find_saved_text(density, values, tmp_path)
    declared = RPTDensity(column_kinds={"contact": "categorical"}).fit(X)
    assert declared.categories_[0].tolist() == values


def test_unused_levels_of_a_dtype_are_not_stored_if_they_are_personal(rng, tmp_path):
    addresses = make_people(rng, 5).email.tolist()
    X = pd.DataFrame({"contact": pd.Categorical(["none"] * 50, ["none", *addresses])})
    assert not find_saved_text(RPTDensity().fit(X), addresses, tmp_path)


@pytest.mark.parametrize(
    "template", ["1000{}-20000", "0.12345678{}", "1234{}-6789", "SKU-100{}", "{}@home", "10.0.0.{}"]
)
def test_other_codes_stay_categories(template, rng):
    X = rng.choice([template.format(digit) for digit in range(5)], (200, 1))
    assert RPTDensity().fit(X).column_kinds_ == ["categorical"]


def test_inferred_identifier_keeps_values_with_ten_observations_and_one_percent(rng):
    for n_rows, expected in ((500, ["ten", "twenty", "other"]), (1500, ["twenty", "other"])):
        names = [*["nine"] * 9, *["ten"] * 10, *["twenty"] * 20, *make_names(rng, n_rows - 39)]
        X = pd.DataFrame({"name": names, "x": rng.normal(size=n_rows)})
        assert RPTDensity().fit(X).categories_[0].tolist() == expected


def test_repeated_keys_cause_a_warning_that_states_the_assumption(rng):
    [hidden] = collect_warnings(make_panel(rng, 2)[["name", "amount"]])
    assert "'name'" in hidden and "assumed to identify people" in hidden
    X = make_panel(rng, 6)[["name", "amount"]]
    [stored] = collect_warnings(X)
    assert "'name'" in stored and "stores and samples all of them" in stored
    for kind in ("identifier", "categorical"):
        assert not collect_warnings(X, column_kinds={"name": kind})
    assert not collect_warnings(make_panel(rng, 1)[["name", "amount"]])


def test_no_warning_advises_storing_free_text(rng):
    comments = [*make_names(rng, 200), "Thanks", "thanks"]
    amounts = [f"${amount:.2f}" for amount in rng.lognormal(5, 1, 202)]
    messages = collect_warnings(pd.DataFrame({"comment": comments, "amount": amounts}))
    assert len(messages) == 1 and "'amount'" in messages[0]
    assert "categorical" not in messages[0]


@pytest.mark.parametrize("n_copies", [1, 4])
def test_extreme_value_cannot_be_recovered(make_estimator, n_copies, rng, tmp_path):
    X = pd.DataFrame({"income": rng.normal(50_000, 9000, 301).round(2), "x": rng.normal(size=301)})
    X.loc[: n_copies - 1, "income"] = EXTREME_VALUE
    estimator = fit_estimator(make_estimator(), X)
    [distance] = measure_distances(read_saved_numbers(estimator, 0, tmp_path), [EXTREME_VALUE])
    assert distance > 0.01 * EXTREME_VALUE


def test_no_saved_number_is_a_rare_value(make_estimator, rng, tmp_path):
    values = np.append(rng.uniform(10, 20, 197), [12.3456789] * 4)
    X = pd.DataFrame({"x": values, "y": values + rng.normal(size=201)})
    estimator = fit_estimator(make_estimator(), X)
    assert measure_distances(read_saved_numbers(estimator, 0, tmp_path), values).min() > 1e-9


@pytest.mark.parametrize("n_copies", [2, 4, 5])
def test_point_mass_needs_five_observations(n_copies, rng):
    X = pd.DataFrame({"x": np.append(rng.normal(size=200), [0.123456] * n_copies)})
    samples = RPTDensity().fit(X.assign(y=rng.normal(size=len(X)))).sample(5000, 0)
    assert (samples.x == 0.123456).any() == (n_copies == 5)


def test_values_of_a_nearly_empty_column_are_not_stored(rng, tmp_path):
    values = [51_234.56, 64_321.98, 78_901.23]
    X = pd.DataFrame({"bonus": values + [None] * 97, "x": rng.normal(size=100)})
    saved_numbers = read_saved_numbers(TreeMixtureDensity().fit(X), 0, tmp_path)
    assert measure_distances(saved_numbers, [*values, np.mean(values)]).min() > 10


def list_gaussian_means(density):
    """Return the mean of each Gaussian factor under each single effect, in the columns' units."""
    means = []
    leaves = density._circuit.leaves.get(GaussianLeaves.code)
    for group in leaves.groups if leaves else ():
        form, effects = group.factors.form, group.factors.effects
        images = np.concatenate((effects[:1], effects[:1] + effects[1:]))
        values = {}
        for index, column in enumerate(form.columns):
            grid = density._encoder.codecs[column].grid
            positions = positions_of(form.maps, index, images[:, index].ravel())
            values[column] = grid.origin + positions * grid.step
        means += zip(*(values[column] for column in sorted(values)), strict=True)
    return means


@pytest.mark.parametrize("estimator", [None, TreeMixtureDensity(numeric_model="gaussian")])
def test_row_of_a_class_of_one_is_no_mean(estimator, rng):
    X = rng.normal(size=(201, 4)) + np.arange(201)[:, None] % 2
    X[0] = [2.1, -1.3, 2.4, -1.1]
    classifier = DensityClassifier(estimator).fit(X, [2, *np.arange(1, 201) % 2])
    circuits = classifier.estimators_
    if estimator is None:
        members = classifier._committee.experts
        base_models = [member.model for member in members if member.name != "forest"]
        circuits = [RPTDensity() for _ in base_models]
        for holder, base_model in zip(circuits, base_models, strict=True):
            holder._encoder = classifier._encoder
            holder._circuit = base_model.circuit
    means = np.array([mean for holder in circuits for mean in list_gaussian_means(holder)])
    assert np.linalg.norm(means - X[0], axis=1).min() > 0.5


def test_row_of_a_rare_category_or_of_a_small_component_is_no_mean(rng):
    X = pd.DataFrame(rng.normal(size=(200, 4)) + 3 * (np.arange(200)[:, None] % 2)).add_prefix("x")
    X["group"] = ["rare", *np.where(np.arange(1, 200) % 2, "odd", "even")]
    X.iloc[0, :4] = [4.5, -1.5, 4.5, -1.5]
    for n_components in (1, 100):
        density = TreeMixtureDensity(n_components, numeric_model="gaussian", random_state=0).fit(X)
        distances = np.linalg.norm(
            list_gaussian_means(density) - X.iloc[0, :4].to_numpy(float), axis=1
        )
        assert distances.min() > 1


@given(rngs)
def test_cuts_and_ranges_lie_strictly_outside_the_values(rng):
    positions = np.unique(np.rint(rng.standard_cauchy(20) * 10 ** rng.uniform(0, 6)))
    for is_rounded in (True, False):
        cuts = round_between(positions[:-1], positions[1:], is_rounded)
        assert ((positions[:-1] < cuts) & (cuts < positions[1:])).all()
    low, high = find_rounded_range(positions)
    assert low < positions[0] and positions[-1] < high
    assert high - low < 6 * np.ptp(positions) + 6
