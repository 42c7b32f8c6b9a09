"""Intervals of proportions."""

import numpy as np
import pytest
from scipy import stats

from metalearn.feedback.deciding.shares import share


@pytest.mark.parametrize(("hits", "cases"), [(0, 5), (3, 7), (40, 40)])
def test_shares_have_wilsons_interval(hits, cases):
    expected = stats.binomtest(hits, cases).proportion_ci(method="wilson")
    np.testing.assert_allclose(share(hits, cases)[1:3], expected, atol=1e-6)
