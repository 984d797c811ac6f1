"""Regions against sets of whole numbers."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skdensity_trees._statistics.regions import Region

sets = st.sets(st.integers(-8, 8))


@given(sets, sets)
def test_overlap_is_the_intersection(one, other):
    regions, every = (
        [Region.around(np.array([*each], float)) for each in (one, other)],
        range(-9, 10),
    )
    both = regions[0].overlap(regions[1])
    assert {k for k in every if regions[0].holds(np.array(k))} == one
    assert {k for k in every if both.holds(np.array(k))} == one & other
    assert both.is_empty == (not one & other)
