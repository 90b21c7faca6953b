"""The nine fusion baselines, through `fuse` and the command."""

import numpy as np
import pytest
from helpers import require_datasets

from mfif_core import InputError, fuse
from mfif_core.fusion import BASELINES
from mfif_core.metrics.truth import psnr
from mfif_core.networks import storage
from mfif_experiments.data import datasets
from mfif_experiments.render import builtin, scenes
from mfif_stack.io.reading import read_image


@pytest.mark.parametrize("method", BASELINES)
def test_baseline_has_higher_psnr_than_its_sources(method):
    sharp = builtin.load_photograph("gravel")[:160, :200]
    blurred = np.dstack([scenes.apply_defocus(sharp[..., 0], 3)] * 3)
    left_mask = np.arange(200)[:, None] < 100
    source_a = np.where(left_mask, sharp, blurred)
    source_b = np.where(left_mask, blurred, sharp)
    result = fuse([source_a, source_b], method)
    assert psnr(result.image, sharp) > max(psnr(source_a, sharp), psnr(source_b, sharp)) + 6
    assert (result.index is None) == (method not in ("pcnn", "geunet"))


@pytest.mark.parametrize("method", [*BASELINES, "dtmnet"])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((1, 1), "u1"), ((8, 8, 3), "u1"), ((45, 67), "u2"), ((30, 21, 4), "f4")]
)
@pytest.mark.parametrize("is_black", [False, True])
def test_pairwise_method_preserves_shape_and_dtype(method, shape, dtype, is_black):
    max_value = 0 if is_black else 200
    stack = np.random.default_rng(0).random((3, *shape)) * max_value
    image = fuse(list(stack.astype(dtype)), method, align=False).image
    assert (image.shape, image.dtype) == (shape, dtype)
    assert np.isfinite(image).all()


def test_learned_baseline_reports_missing_weights(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "WEIGHTS_DIRECTORY", tmp_path)
    with pytest.raises(InputError, match="cnn needs weights="):
        fuse(scene.frames, "cnn")


def test_classical_baseline_rejects_weights(scene):
    with pytest.raises(InputError, match="no weights"):
        fuse(scene.frames, "gf", weights="x.safetensors")


def test_blending_baseline_rejects_index_option(run_rejected_command, stack_directory, tmp_path):
    outputs = ["-o", tmp_path / "o.png", "--index", tmp_path / "i.png"]
    assert "blends" in run_rejected_command("fuse", stack_directory, "--method", "gf", *outputs)


@require_datasets("lytro", "fused-by-authors")
@pytest.mark.parametrize(("method", "published_name"), [("gf", "GFF"), ("dsift", "DSIFT")])
@pytest.mark.parametrize("pair", ["01", "05", "10"])
def test_classical_baseline_matches_published_output(method, published_name, pair):
    path = datasets.get_verified_path(f"fused-by-authors/{published_name}/lytro-{pair}.tif")
    expected = read_image(path)
    actual = fuse(datasets.load_stack("lytro", pair), method, align=False).image
    assert psnr(actual, expected) > 50
