"""The tables that compare BandNet's uncertainty with its error."""

import numpy as np
import pandas as pd
import pytest

from mfif_experiments.dfv import figures, ordinary_stacks, uncertainty_tables
from mfif_experiments.results import store
from mfif_experiments.results.run import Run


def test_summarize_pixels_computes_rms_values_and_coverage():
    samples = pd.DataFrame({"sigma": [1.0, 7.0], "error": [4.0, 4.0]})
    summary = uncertainty_tables.summarize_pixels(samples, "m")
    expected = {"uncertainty (m)": 5, "RMS error (m)": 4, "within 3 uncertainties (%)": 50}
    assert summary == pytest.approx(expected)


def test_ordinary_stack_truth_is_number_of_sharpest_frame():
    stack = ordinary_stacks.render_stack(frame_count=5, seed=0)
    volume = figures.compute_focus_volume(stack.frames)
    is_textured = volume.max(0) > 1.5 * np.median(volume, 0)
    residuals = volume.argmax(0) + 1 - stack.truth
    assert abs(np.median(residuals[is_textured])) < 0.5


def test_shipped_ordinary_calibration_matches_current_code_on_short_stacks(tmp_path, monkeypatch):
    """The code is not part of a cache key, so only a recomputation detects a stale table."""
    shipped = uncertainty_tables.build_ordinary_calibration_table(Run(results="shipped"))
    short_group = {"2 to 5 frames": uncertainty_tables.FRAME_COUNT_GROUPS["2 to 5 frames"]}
    monkeypatch.setattr(uncertainty_tables, "FRAME_COUNT_GROUPS", short_group)
    monkeypatch.setattr(store, "LOCAL_RESULTS", tmp_path)
    recomputed = uncertainty_tables.build_ordinary_calibration_table(Run())
    assert recomputed.index.tolist() == ["known, 2 to 5 frames", "unknown, 2 to 5 frames"]
    assert recomputed["pixels (%)"].sum() == pytest.approx(100)
    np.testing.assert_allclose(recomputed, shipped.loc[recomputed.index], rtol=0.02, atol=0.002)
