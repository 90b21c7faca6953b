"""The comparison with the depth maps that the DFV authors published."""

import numpy as np

from mfif_core.depth.preview import apply_colormap
from mfif_experiments.dfv import published_outputs
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run


def test_invert_colormap_recovers_levels():
    levels = np.arange(256).reshape(16, 16)
    recovered = published_outputs.invert_colormap(apply_colormap(levels))
    assert abs(recovered - levels).max() <= 1  # neighboring levels can share an 8-bit color


def test_smoke_run_computes_table_without_downloads(tmp_path, monkeypatch):
    monkeypatch.setenv("MFIF_DATA", str(tmp_path / "no-data"))
    monkeypatch.setattr(published_outputs, "build_rows", lambda run: {"shipped": Row("bandnet")})
    table = published_outputs.build_table(Run("smoke", results=str(tmp_path / "results")))
    assert table.columns.tolist() == list(published_outputs.SCENES)
    assert (table.loc["shipped"] > 0.7).all()
    assert (table.loc[published_outputs.CONTROL] < table.loc["shipped"]).all()
