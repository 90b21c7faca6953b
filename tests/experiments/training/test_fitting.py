"""Training on a directory of a user's own images."""

import numpy as np
import pytest
import torch

from mfif_core import depth_from_focus, fuse, write_image
from mfif_core.networks import storage
from mfif_experiments.__main__ import main
from mfif_experiments.render import builtin
from mfif_experiments.training import fitting


@pytest.fixture
def image_directory(tmp_path):
    """An 8-bit color JPEG, and a 16-bit grayscale TIFF in a subdirectory."""
    directory = tmp_path / "images"
    (directory / "nested").mkdir(parents=True)
    write_image(directory / "a.jpg", builtin.load_photograph("coffee"))
    gray_image = builtin.load_photograph("grass")[:90, :, 0] * np.uint16(9)
    write_image(directory / "nested" / "b.tif", gray_image)
    return directory


def run_method(method, frames, weights):
    if method == "bandnet":
        return depth_from_focus(frames, weights=weights).depth
    return fuse(frames, method, weights=weights).image


def run_fit_command(method, image_directory, output_path, *options):
    return main(["fit", method, str(image_directory), "-o", str(output_path), *options])


@pytest.mark.parametrize("method", fitting.METHODS)
def test_fine_tuning_starts_from_shipped_weights(method, image_directory, tmp_path, scene):
    """Zero steps reproduce the shipped output. Two update most tensors, but change it little."""
    outputs = {}
    for step_count in (0, 2):
        path = tmp_path / f"{step_count}.safetensors"
        assert run_fit_command(method, image_directory, path, "--steps", str(step_count)) == 0
        outputs[step_count] = run_method(method, scene.frames, path).astype(float)
    shipped_path = storage.find_default_weights(method)
    shipped_output = run_method(method, scene.frames, shipped_path)
    np.testing.assert_array_equal(outputs[0], shipped_output)
    assert np.abs(outputs[2] - shipped_output).mean() < (0.05 if method == "bandnet" else 0.3)
    before, _ = storage.load_tensors(shipped_path)
    after, _ = storage.load_tensors(tmp_path / "2.safetensors")
    assert np.mean([not torch.equal(before[name], after[name]) for name in before]) > 0.6
    assert len(list(tmp_path.glob("*.*"))) == 2


@pytest.mark.parametrize("method", fitting.METHODS)
def test_fit_from_random_weights_writes_usable_weights(method, image_directory, tmp_path, scene):
    path = tmp_path / "weights.safetensors"
    fitting.fit_network(method, image_directory, path, step_count=1, fine_tune=False)
    output = run_method(method, scene.frames, path)
    shipped_output = run_method(method, scene.frames, None)
    assert np.isfinite(output).all()
    assert not np.allclose(output, shipped_output, atol=0.1)


def test_fit_command_rejects_directory_without_images(tmp_path, capsys):
    assert run_fit_command("bandnet", tmp_path / "missing", tmp_path / "weights.safetensors") == 1
    assert "no images" in capsys.readouterr().err


def test_fit_command_rejects_existing_output(image_directory, tmp_path, capsys):
    path = tmp_path / "weights.safetensors"
    path.write_text("existing content")
    assert run_fit_command("bandnet", image_directory, path) == 1
    assert "exists" in capsys.readouterr().err
