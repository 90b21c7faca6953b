"""The loaders of the DFV paper's two datasets, on miniature copies."""

import numpy as np
import pytest
from dfv_test_data import install_miniature_datasets

from mfif_core import InputError
from mfif_experiments.data import depth_sets
from mfif_experiments.dfv import evaluation


@pytest.fixture(autouse=True)
def miniature_datasets(tmp_path, monkeypatch):
    install_miniature_datasets(tmp_path, monkeypatch)


def test_fod500_follows_published_split_and_protocol():
    assert depth_sets.list_stack_names("fod500", "train") == ["000000", "000399"]
    assert depth_sets.list_stack_names("fod500") == ["000400", "000499"]
    stack = depth_sets.load_fod500("000400")
    source = depth_sets.load_traced("000")
    np.testing.assert_array_equal(stack.frames[3], source.frames[3][:96, :96])
    np.testing.assert_allclose(stack.truth, 2 * source.truth[:96, :96], rtol=1e-3)
    assert evaluation.quantize_as_fod500(np.array([0.12349, 2.8])).tolist() == [0.1234, 1.5]


def test_ddff12_follows_published_split_and_protocol():
    assert len(depth_sets.list_stack_names("ddff12", "train")) == 3
    assert len(depth_sets.list_stack_names("ddff12", "test")) == 2
    stack, frame_indices = depth_sets.load_ddff12("val-001").subsample_frames(5)
    assert frame_indices.tolist() == [0, 2, 4, 6, 9]
    assert stack.distances[[0, -1]] == pytest.approx([0.28, 0.02])


def test_fod500_error_names_scene_with_missing_frame():
    (depth_sets.get_manual_dataset_path("fod500") / "000399_02All.tif").unlink()
    with pytest.raises(InputError, match="scene 000399 needs five"):
        depth_sets.list_stack_names("fod500")
