"""The builders and assertions that several test directories share."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import strategies as st

from mfif_experiments.data import datasets
from mfif_experiments.render import builtin, scenes
from mfif_experiments.results import costs
from mfif_experiments.training import loop
from mfif_experiments.training.recipes import depth

TESTS_DIRECTORY = Path(__file__).parent
#: Synthetic triples of images, and their scores from the MATLAB toolbox.
METRIC_CASES_DIRECTORY = TESTS_DIRECTORY / "metric-cases"


def require_datasets(*names):
    """Return a marker that skips a test unless the named public data sets are downloaded."""
    missing_names = [name for name in names if not datasets.is_available(name)]
    return pytest.mark.skipif(bool(missing_names), reason=f"needs `make data`: {missing_names}")


def get_metric_case_paths(case_name):
    """Return the files of source A, source B and the fused image of one metric case."""
    return [METRIC_CASES_DIRECTORY / f"{case_name}_{role}.png" for role in ("a", "b", "fused")]


def write_rgb_image(path, image):
    """Write an RGB image with OpenCV, after creating its parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    bgr_image = np.ascontiguousarray(image[..., ::-1])
    cv2.imwrite(str(path), bgr_image)


def build_noise_image(seed):
    """Return smooth RGB noise of 80x64 pixels. The images of two seeds are uncorrelated."""
    noise = np.random.default_rng(seed).integers(256, size=(16, 20, 3), dtype=np.uint8)
    return cv2.resize(noise, (80, 64))


def write_numbered_pairs(directory, pattern, pair_count):
    """Write noise images to `pattern`, which has {number} and {side}; return each pair's paths."""
    pairs = []
    for number in range(1, pair_count + 1):
        paths = tuple(directory / pattern.format(number=number, side=side) for side in (1, 2))
        for path in paths:
            write_rgb_image(path, build_noise_image(number))
        pairs.append(paths)
    return pairs


def write_tiff_frames(directory, frames, **options):
    """Write f1.tif, f2.tif, ... by `tifffile.imwrite` with `options`, and return `directory`."""
    directory.mkdir(exist_ok=True)
    for number, frame in enumerate(frames, 1):
        photometric = "rgb" if np.atleast_3d(frame).shape[2] > 2 else "minisblack"
        tifffile.imwrite(directory / f"f{number}.tif", frame, photometric=photometric, **options)
    return directory


@st.composite
def generate_frames(draw):
    """Generate a frame of any size, dtype and channel count: a photo, noise, black or white."""
    height = draw(st.integers(1, 70))
    width = draw(st.integers(1, 70))
    channel_shape = draw(st.sampled_from([(), (1,), (2,), (3,), (4,)]))
    dtype = np.dtype(draw(st.sampled_from(["u1", "u2", ">u2", "f2", "f4", "f8"])))
    content = draw(st.sampled_from(["photo", "noise", "black", "white"]))
    values = np.full((height, width, 4), float(content == "white"))
    if content == "photo":
        photograph = builtin.load_photograph("coffee")
        values = photograph[100 : 100 + height, :width, [0, 1, 2, 0]] / 255
    if content == "noise":
        seed = draw(st.integers(0, 99))
        values = np.random.default_rng(seed).random(values.shape)
    values = values[..., : channel_shape[0]] if channel_shape else values[..., 0]
    max_value = np.iinfo(dtype).max if dtype.kind == "u" else 3.7
    return (values * max_value).astype(dtype)


def assert_recipe_builds_and_steps(recipe, parameter_count, monkeypatch):
    """Assert that a recipe's network has `parameter_count` parameters and is trainable."""
    monkeypatch.setattr(depth, "load_imagenet", lambda resnet: None)  # avoids a download
    training = recipe.prepare_training(builtin.load_training_photos(), torch.device("cpu"))
    assert costs.count_parameters(training.network) == parameter_count
    initial_weights = next(training.network.parameters()).clone()
    batch = training.sample_batch(np.random.default_rng(0), 0)
    loop.run_training_step(training, batch, 0)
    assert not torch.equal(initial_weights, next(training.network.parameters()))


def render_tilted_plane(frame_count, size=(96, 160), photograph_name="gravel"):
    """Render a plane that is in focus at its left in the first frame, and at its right in the last.

    Args:
        frame_count: The number of frames.
        size: Their height and width.
        photograph_name: The built-in photograph that is the plane's texture.

    Returns:
        The uint8 frames, the all-in-focus image, and the float32 depth in frame indices.
    """
    height, width = size
    sharp = builtin.load_photograph(photograph_name)[:height, :width]
    depth_row = np.linspace(0, frame_count - 1, width, dtype=np.float32)
    depth_map = np.tile(depth_row, (height, 1))
    frames = []
    for frame_index in range(frame_count):
        blur_radius = 1.2 * abs(depth_map - frame_index)
        frame = scenes.apply_defocus(sharp.astype(np.float32), blur_radius)
        frames.append(frame.round().astype(np.uint8))
    return frames, sharp, depth_map
