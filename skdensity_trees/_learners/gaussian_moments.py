"""From weighted rows to their expected moments, and from those to Gaussian factors: the M-step."""

from typing import NamedTuple

import numpy as np

from .._circuit.gaussian_factors import Form, GaussianFactors
from .._circuit.lanes import Cells, Families, Lanes, add, add_product, load_rows
from .._circuit.missing_numbers import infer_lanes
from .._runtime.compiling import kernel, routine
from .._runtime.signatures import Array3D, Matrix, Mutable, Vector
from .._statistics.disclosure import MIN_OBSERVATIONS
from . import defaults
from .regression import precision_entries, regress

_LEAST_VARIANCE = 1e-12  # Precisions any larger would drown the others in rounding error.


class Shrinkage(NamedTuple):
    """Rows are counted for each member of the largest family. All 0 is maximum likelihood."""

    pooled: float  # the rows by which a component is drawn toward the pooled covariance
    ridge: float  # the rows of independent noise that are added to that covariance
    inflation: float  # how far variances allow for the error of the fitted regressions


class Moments(NamedTuple):
    """Weighted sums over rows, about each factor's means. The last axis is the factors."""

    products: Matrix[float]  # by entry: of the deviations of two columns
    # (n_effects, n_columns) of the deviations, in the rows where an effect acts
    sums: Array3D[float]
    counts: Array3D[float]  # (n_effects, n_effects) of the rows where two effects act
    within_cells: Matrix[float]  # by column: of the variance within a cell
    missing: Matrix[float]  # by column
    unit_weights: Vector[float]

    @property
    def sizes(self) -> np.ndarray:
        return self.counts[0, 0] + 1e-9

    @property
    def n_rows(self) -> np.ndarray:
        """The effective number of observations, in which a heavy row is only one."""
        return self.sizes**2 / (self.unit_weights + 1e-9)


def measure_moments(
    factors: GaussianFactors, cells: Cells, weights: np.ndarray, unit_weights: np.ndarray
) -> Moments:
    """`weights` has shape (n_rows, n_factors)."""
    lanes, (n_effects, n_columns, n_factors) = factors.lanes(len(weights)), factors.effects.shape
    moments = Moments(
        np.zeros_like(lanes.coefficients),
        np.zeros_like(factors.effects),
        np.zeros((n_effects, n_effects, n_factors)),
        np.zeros((n_columns, n_factors)),
        np.zeros((n_columns, n_factors)),
        np.einsum("r,rk->k", unit_weights, weights),
    )
    _measure(factors.form.families, lanes, cells, weights, moments)
    by_lane = moments.products.reshape(len(moments.products), -1, n_factors)
    return moments._replace(products=by_lane.sum(axis=1))


def fit_factors(old: GaussianFactors, moments: Moments, shrinkage: Shrinkage) -> GaussianFactors:
    """As `gaussian_em` describes. The variance within each column's cells is left in `rounding`."""
    form, own, sizes, n_rows = old.form, old.form.own_entries, moments.sizes, moments.n_rows
    effects, scatter = _fit_effects(form, old.effects, moments)
    within = moments.within_cells / sizes
    floor = defaults.LEAST_CELL_VARIANCE * within + _LEAST_VARIANCE
    ridge, inflation = _widen(form, moments, shrinkage)

    pooled = scatter.sum(axis=1, keepdims=True) / sizes.sum()
    pooled[own] += _LEAST_VARIANCE
    pooled_floor = np.average(floor, 1, sizes, keepdims=True)
    # In proportion to what the other columns leave unexplained, so that exact relations stay.
    unexplained = 1 / precision_entries(form, regress(form, pooled, pooled_floor))[own]
    pooled[own] += np.average(ridge, 1, sizes, keepdims=True) * unexplained
    covariances = pooled
    if old.n_factors > 1:
        precision = precision_entries(form, regress(form, pooled, pooled_floor))
        precision *= np.where(form.members == form.owners, 1.0, 2.0)[:, None]
        scatter *= n_rows / sizes
        scale = (np.maximum((precision * scatter).sum(axis=0) / len(own), 0) + 1) / (n_rows + 1)
        borrowed = shrinkage.pooled * form.largest_family + 1e-6
        covariances = (scatter + borrowed * scale * pooled) / (n_rows + borrowed)
    coefficients = regress(form, covariances, floor)
    if within.any():
        # A sum over a missing parent's cells is near an integral only if no cell stands out.
        unexplained = 1 / precision_entries(form, coefficients)[own]
        lacking = np.maximum(defaults.PARENT_CELL_VARIANCE * within - unexplained, 0.0)
        covariances[own] += lacking * form.has_children[:, None]
        coefficients = regress(form, covariances, floor)
    coefficients[own] *= 1 + inflation
    return old._replace(effects=effects, coefficients=coefficients, rounding=within)


def _widen(form: Form, moments: Moments, shrinkage: Shrinkage) -> tuple[np.ndarray, np.ndarray]:
    """The shares by which the ridge and the inflation widen each column in each factor."""
    n_rows, n_fitted = moments.n_rows, np.diff(form.family_start)[:, None]
    ridge = shrinkage.ridge * form.largest_family / n_rows.sum()
    if len(n_rows) > 1:
        n_rows = n_rows + shrinkage.pooled * form.largest_family
    # New rows lie further from a fitted regression than its own rows do.
    inflation = (1 + shrinkage.inflation * n_fitted / np.maximum(n_rows, 1)) ** 2 - 1
    # A missing cell brings the last step's widening with it, which must not compound.
    missing = (moments.missing / moments.sizes).clip(max=1)
    fresh = (1 - missing) / (1 + (ridge + inflation + ridge * inflation) * missing)
    return ridge * fresh, inflation * fresh


def narrowed(factors: GaussianFactors, share: float) -> GaussianFactors:
    """With that share of each variance, but none that rounding needs."""
    own, coefficients = factors.form.own_entries, factors.coefficients.copy()
    least = np.minimum(coefficients[own], defaults.PARENT_CELL_VARIANCE * factors.rounding)
    coefficients[own] = np.maximum(share * coefficients[own], least)
    return factors._replace(coefficients=coefficients)


def to_cells(factors: GaussianFactors) -> GaussianFactors:
    """Sheppard's correction: scoring whole cells rounds again, so the variance within comes off."""
    own, within = factors.form.own_entries, factors.rounding
    coefficients, variances = factors.coefficients.copy(), factors.coefficients[own]
    least = np.minimum(variances, defaults.LEAST_CELL_VARIANCE * within)
    coefficients[own] = np.maximum(variances - within, least)
    return factors._replace(coefficients=coefficients, rounding=variances - coefficients[own])


def _fit_effects(form: Form, old: np.ndarray, moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """The new effects, by ridge regression toward the pooled ones; and the scatter about them."""
    counts, sums, before = (
        np.moveaxis(each, -1, 0) for each in (moments.counts, moments.sums, old)
    )
    sizes, identity = moments.sizes[:, None, None], np.eye(form.n_effects)
    change = sums / sizes
    if form.n_effects > 1:
        # The pooled effects are those within components, whose intercepts take the rest.
        totals, shares = sums + counts @ before, counts[:, :, :1] / sizes
        pooled_prior = defaults.POOLED_EFFECT_ROWS * identity
        pooled_prior += _penalize_rare_effects(form, counts[:, 0].sum(axis=0))
        pooled = np.linalg.solve(
            (counts - shares * counts[:, :1]).sum(axis=0) + pooled_prior,
            (totals - shares * totals[:, :1]).sum(axis=0),
        )
        prior = defaults.EFFECT_ROWS * identity
        prior[0, 0] = 1e-9
        change = np.linalg.solve(counts + prior, sums + prior @ (pooled - before))
    change[:, 0] += _shrink_rare_means(before[:, 0] + change[:, 0], moments)
    halfway = sums - counts @ change / 2
    explained = np.einsum("kep,kep->pk", change[..., form.owners], halfway[..., form.members])
    explained += np.einsum("kep,kep->pk", change[..., form.members], halfway[..., form.owners])
    return np.ascontiguousarray(np.moveaxis(before + change, 0, -1)), moments.products - explained


def _penalize_rare_effects(form: Form, effect_counts: np.ndarray) -> np.ndarray:
    """Return the prior precision that keeps a rare category's effect from being its rows' residual.

    It makes up `MIN_OBSERVATIONS` with rows that have the average effect of the category's column.
    """
    parent_of_effect = np.repeat(np.arange(len(form.shifters) + 1), [1, *form.shifters.values()])
    is_same_parent = parent_of_effect[:, None] == parent_of_effect
    contrasts = np.eye(form.n_effects) - is_same_parent * effect_counts / effect_counts[0]
    return contrasts.T * np.maximum(MIN_OBSERVATIONS - effect_counts, 0.0) @ contrasts


def _shrink_rare_means(means: np.ndarray, moments: Moments) -> np.ndarray:
    """Return the shift of the `means`, of shape (n_factors, n_columns), toward their average.

    A mean with under `MIN_OBSERVATIONS` observed values makes up the rest from the whole table.
    """
    n_rows = moments.n_rows[:, None]
    observed_weights = (moments.sizes - moments.missing).T.clip(1e-9)
    n_observed = n_rows * observed_weights / moments.sizes[:, None]
    n_borrowed = np.maximum(MIN_OBSERVATIONS - n_observed, 0.0)
    return (
        n_borrowed / (n_rows + n_borrowed + 1e-9) * (np.average(means, 0, observed_weights) - means)
    )


@kernel
def _measure(
    families: Families,
    lanes: Lanes,
    cells: Cells,
    weights: Matrix[float],
    moments: Mutable[Moments],
) -> None:
    """The products are summed in each lane."""
    first = 0
    while first < len(cells.order):
        rows = cells.order[first : first + load_rows(lanes, cells, first)]
        infer_lanes(families, lanes, cells.mapped.centres[rows[0]], len(rows) * weights.shape[1])
        _add_moments(families, lanes, cells, rows, weights, moments)
        first += len(rows)


@routine
def _add_moments(
    families: Families,
    lanes: Lanes,
    cells: Cells,
    rows: np.ndarray,
    weights: np.ndarray,
    moments: Moments,
) -> None:
    n_factors, mapped = weights.shape[1], cells.mapped
    weight, weighted = lanes.scratch[0, : len(rows) * n_factors], lanes.scratch[1]
    for place, row in enumerate(rows):
        for factor in range(n_factors):
            weight[place * n_factors + factor] = weights[row, factor]
        for one in cells.effects[row]:
            for other in cells.effects[row]:
                add(moments.counts[one, other], weights[row])
    centres = mapped.centres[rows[0]]
    for column in range(len(centres)):
        own = lanes.deviation[column]
        for lane in range(len(weight)):
            weighted[lane] = weight[lane] * own[lane]
        for place, row in enumerate(rows):
            for effect in cells.effects[row]:
                add(moments.sums[effect, column], weighted[place * n_factors :])
            if np.isnan(centres[column]):
                add(moments.missing[column], weights[row])
            within = min(mapped.below[row, column], mapped.above[row, column]) ** 2 / 3
            for factor in range(n_factors if within else 0):
                moments.within_cells[column, factor] += within * weights[row, factor]
        for entry in range(families.start[column], families.start[column + 1]):
            member, products = families.members[entry], moments.products[entry, : len(weight)]
            add_product(products, weighted, lanes.deviation[member])
            if np.isnan(centres[column]) and np.isnan(centres[member]):
                add_product(products, weight, lanes.covariance[entry])
