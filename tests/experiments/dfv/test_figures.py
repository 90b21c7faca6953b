"""The quantities that the figures of the depth chapters print."""

import pandas as pd
import pytest

from mfif_experiments.dfv import figures


@pytest.mark.parametrize(
    ("values", "expected_indices"),
    [
        pytest.param([1, 2, 9, 2, 1], [2], id="single peak"),
        pytest.param([1, 8, 5, 9, 1], [1, 3], id="two surfaces"),
        pytest.param([9, 4, 2, 1, 1], [0], id="peak in first frame"),
        pytest.param([1, 3, 1, 9, 1], [3], id="low maximum"),
        pytest.param([1, 8, 7.9, 9, 1], [3], id="ripple on a peak"),
    ],
)
def test_find_focus_peaks_returns_only_prominent_maxima(values, expected_indices):
    assert figures.find_focus_peaks(pd.Series(values)) == expected_indices
