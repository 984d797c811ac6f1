"""Gaussian factors in a file, and the checks that stand in for the kernels' bounds checks."""

import math

import numpy as np

from .._runtime.fields import TOLERANCE, Record, read_array, require, require_starts, require_within
from .._statistics.cell_numbers import ABSENT
from .gaussian_factors import MAX_AWAITING, MAX_COMBINATIONS, Form, GaussianFactors
from .monotone_maps import Maps
from .networks import Networks


def describe_factors(factors: GaussianFactors, networks: Networks | None) -> Record:
    form = factors.form
    return {
        "columns": form.columns,
        "knot_starts": form.maps.start,
        "knots": form.maps.knots,
        "images": form.maps.images,
        "rounded": form.maps.rounded,
        "repeats": form.maps.repeats,
        "limits": form.maps.limits,
        "bounds": form.maps.bounds,
        "family_starts": form.family_start,
        "family_places": form.members,
        "shifters": np.fromiter(form.shifters, np.int64),
        "mass_places": form.mass_places,
        "mass_positions": form.mass_positions,
        "effects": factors.effects,
        "coefficients": factors.coefficients,
        "rounding": factors.rounding,
        "log_chances": factors.log_chances,
        "networks": networks and networks.describe(),
    }


def restore_factors(
    record: Record, n_states: np.ndarray
) -> tuple[GaussianFactors, Networks | None]:
    form = _restore_form(record, n_states)
    effects = read_array(record, "effects", np.float64, form.n_effects, len(form.columns), None)
    n_factors = effects.shape[2]
    factors = GaussianFactors(
        form,
        effects,
        read_array(record, "coefficients", np.float64, len(form.members), n_factors),
        read_array(record, "rounding", np.float64, len(form.columns), n_factors),
        read_array(record, "log_chances", np.float64, len(form.outcome_places), n_factors),
    )
    moderate = all((np.abs(each) < 1e50).all() for each in factors[1:])
    positive = (
        factors.coefficients[form.own_entries] > 1e-50
    ).all() and factors.rounding.min() >= 0
    require(n_factors and moderate and positive, "a Gaussian factor is out of range")
    chances = factors.log_chances
    require(((chances > -np.inf) & (chances <= 0)).all(), "log_chances is out of range")
    error = np.abs(np.exp(form.log_shares(np.exp(chances.clip(-700)))) - np.exp(chances))
    require((error < TOLERANCE).all(), "log_chances is not normalised")

    if record["networks"] is None:
        require(not len(form.shifters), "a shifter is not in its leaf")
        return factors, None
    networks = Networks.restore(record["networks"], n_states)
    sizes, columns = networks.scopes()
    require(len(sizes) == n_factors and not np.ptp(sizes), "the networks do not match the factors")
    n_shifters = np.isin(columns, list(form.shifters)).sum()
    require(n_shifters == n_factors * len(form.shifters), "a shifter is not in its leaf")
    return factors, networks


def _restore_form(record: Record, n_states: np.ndarray) -> Form:
    columns = read_array(record, "columns", np.int64, None)
    shifters = read_array(record, "shifters", np.int64, None)
    require_within("columns", np.concatenate((columns, shifters)), 0, len(n_states) - 1)
    sizes = n_states[shifters]
    few = math.prod(sizes.tolist()) <= MAX_COMBINATIONS and (sizes > 1).all()
    require(few, "the shifters are out of range")
    mass_places = read_array(record, "mass_places", np.int64, None)
    require_within("mass_places", mass_places, 0, len(columns) - 1)
    form = Form(
        columns,
        _restore_maps(record, len(columns)),
        read_array(record, "family_starts", np.int64, len(columns) + 1),
        read_array(record, "family_places", np.int64, None),
        dict(zip(shifters.tolist(), sizes.tolist(), strict=True)),
        mass_places,
        read_array(record, "mass_positions", np.float64, len(mass_places)),
    )
    finite = np.isfinite(form.mass_positions) | (form.mass_positions == ABSENT)
    require(finite.all(), "mass_positions is out of range")
    require_starts("family_starts", form.family_start, len(form.members), 1)
    require_within("family_places", form.members, 0, len(columns) - 1)
    entries = form.owners * len(columns) + form.members
    ends_with_own = np.array_equal(form.members[form.own_entries], np.arange(len(columns)))
    require(ends_with_own and (np.diff(entries) > 0).all(), "family_places is not sorted")
    is_parent = form.members != form.owners
    last_parent = form.members[form.own_entries - 1][form.owners]
    linked = np.isin((last_parent * len(columns) + form.members)[is_parent], entries)
    require(linked.all(), "a column's parents are not linked with each other")
    require(form.families.slot.max() < MAX_AWAITING, "a Gaussian factor is too wide")
    return form


def _restore_maps(record: Record, n_maps: int) -> Maps:
    knots = read_array(record, "knots", np.float64, None)
    maps = Maps(
        read_array(record, "knot_starts", np.int64, n_maps + 1),
        knots,
        read_array(record, "images", np.float64, len(knots)),
        read_array(record, "rounded", np.bool_, n_maps),
        read_array(record, "repeats", np.bool_, n_maps),
        read_array(record, "limits", np.float64, n_maps, 2),
        read_array(record, "bounds", np.float64, n_maps, 2),
    )
    require_starts("knot_starts", maps.start, len(knots), 2)
    require(np.isfinite([knots, maps.images]).all(), "a map is out of range")
    runs, rises = np.diff(knots), np.diff(maps.images)
    outermost = np.concatenate((maps.start[:-1], maps.start[1:] - 2))
    inside = np.ones(len(runs), np.bool_)
    inside[maps.start[1:-1] - 1] = False
    monotone = (runs[inside] > 0).all() and (rises[inside] >= 0).all()
    require(monotone and (rises[outermost] > 0).all(), "a map is not monotone")
    apart = np.isfinite(maps.limits).all() and (np.diff(maps.limits) > 0).all()
    require(apart, "limits is out of range")
    require((maps.bounds[:, 0] <= maps.bounds[:, 1]).all(), "bounds is not sorted")
    return maps
