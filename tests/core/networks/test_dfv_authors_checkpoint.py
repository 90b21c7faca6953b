"""Loading a checkpoint in the DFV authors' format."""

from pathlib import Path

import numpy as np
import pytest
import torch
from dfv_test_data import CHECKPOINT_DIRECTORY, save_authors_checkpoint

from mfif_core import InputError, depth_from_focus
from mfif_core.networks import dfv, storage
from mfif_experiments.render.depth_synthesis import FOD500_FOCUS_DISTANCES


def test_authors_checkpoint_reproduces_reference_depth(tmp_path):
    path = save_authors_checkpoint(tmp_path / "DFV.tar")
    frames = np.random.default_rng(0).random((5, 3, 128, 160)).transpose(0, 2, 3, 1)
    result = depth_from_focus(frames, FOD500_FOCUS_DISTANCES, "dfv", weights=path, align=False)
    reference = np.loadtxt(CHECKPOINT_DIRECTORY / "expected.csv", delimiter=",", skiprows=1)
    y, x, expected_depth, expected_spread = reference.T
    indices = y.astype(int), x.astype(int)
    np.testing.assert_allclose(
        [result.depth[indices], result.spread[indices]],
        [expected_depth, expected_spread],
        atol=2e-4,
    )

    # Low-contrast frames must reach the network without a contrast stretch.
    dim_frames = np.rint(frames * 99 + 50).astype("u1")
    network = storage.load_network(dfv.DFV, path)
    batch = torch.tensor(dim_frames / 255).float().permute(3, 0, 1, 2)[None]
    focus = torch.tensor(FOD500_FOCUS_DISTANCES).float().view(1, 5, 1, 1)
    expected_depth = network(batch, None, focus)[0][0]
    result = depth_from_focus(dim_frames, FOD500_FOCUS_DISTANCES, "dfv", weights=path, align=False)
    np.testing.assert_allclose(result.depth, expected_depth, atol=1e-3)


def test_invalid_checkpoint_is_rejected_without_unpickling_objects(tmp_path, scene):
    class FileCreator:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    torch.save({"state_dict": {}, "extra": FileCreator()}, tmp_path / "a.tar")
    torch.save({"state_dict": {"layer": torch.zeros(1)}}, tmp_path / "b.tar")
    (tmp_path / "c.tar").write_text("<html>Sign in to download</html>")
    for name in "abc":
        with pytest.raises(InputError, match=rf"{name}\.tar"):
            depth_from_focus(scene.frames, method="fv", weights=tmp_path / f"{name}.tar")
    assert not (tmp_path / "touched").exists()
