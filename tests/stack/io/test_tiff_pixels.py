"""TIFF samples of every type, bit depth and alpha convention are read as stored."""

import numpy as np
import pytest
import tifffile
from helpers import write_tiff_frames
from io_helpers import PLANE

from mfif_core import read_stack
from mfif_stack.io.reading import read_image


@pytest.mark.parametrize("dtype", ["u1", "u2", "f2", "f4", "f8"])
@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
def test_fuse_command_reproduces_identical_tiffs_exactly(
    run_mfif, tmp_path, output_path, dtype, channel_count
):
    scale = {"u1": 256, "u2": 65536}.get(dtype, 40)
    values = np.random.default_rng(0).random((45, 67, channel_count)) * scale
    frame = values.astype(dtype).squeeze()
    options = {"extrasamples": ["unassalpha"]} if channel_count % 2 == 0 else {}
    directory = write_tiff_frames(tmp_path / "in", [frame] * 2, **options)
    run_mfif("fuse", directory, "-o", output_path)
    assert tifffile.imread(output_path).dtype == frame.dtype
    np.testing.assert_array_equal(tifffile.imread(output_path), frame)


@pytest.mark.parametrize("dtype", ["i2", "i4", "u4"])
def test_fuse_command_preserves_signed_and_32_bit_integers(
    run_mfif, run_rejected_command, tmp_path, output_path, scene, dtype
):
    frame = scene.sharp[..., 0].astype(dtype) * 100 + (70_000 if dtype == "u4" else -9000)
    directory = write_tiff_frames(tmp_path / "in", [frame] * 2)
    run_mfif("fuse", directory, "-o", output_path)
    np.testing.assert_array_equal(tifffile.imread(output_path), frame, strict=True)
    run_mfif("depth", directory, "-o", tmp_path / "depth.tif")
    assert "write .tif" in run_rejected_command("fuse", directory, "-o", tmp_path / "o.png")


@pytest.mark.parametrize(
    "options",
    [
        {"photometric": "miniswhite"},
        {"photometric": "palette", "colormap": np.zeros((3, 65536), "u2")},
        {"compression": "lzw", "predictor": True},
        {"compression": "zstd", "tile": (16, 16), "byteorder": ">"},
    ],
)
def test_read_image_preserves_16_bit_values(tmp_path, options):
    frame = np.random.default_rng(0).integers(65536, size=(40, 50), dtype="u2")
    tifffile.imwrite(tmp_path / "a.tif", frame, **options)
    expected = ~frame if options.get("photometric") == "miniswhite" else frame
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), expected)


@pytest.mark.parametrize("bit_count", [10, 12, 14])
@pytest.mark.parametrize("kind", ["gray", "miniswhite", "contig", "separate"])
def test_read_image_does_not_scale_packed_samples(tmp_path, bit_count, kind):
    shape = (24, 32, 3) if kind in ("contig", "separate") else (24, 32)
    counts = np.random.default_rng(0).integers(2**bit_count, size=shape, dtype="u2")
    stored = np.moveaxis(counts, -1, 0) if kind == "separate" else counts
    options = {"photometric": "rgb", "planarconfig": kind} if len(shape) == 3 else {}
    if kind == "miniswhite":
        stored = 2**bit_count - 1 - counts
        options = {"photometric": kind}
    tifffile.imwrite(tmp_path / "a.tif", stored, bitspersample=bit_count, **options)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), counts, strict=True)


def test_read_stack_unpremultiplies_associated_alpha(tmp_path):
    alpha = np.tile(np.arange(60, 256, 4, dtype="u1"), (9, 1))
    frame = np.dstack([alpha * 0.8] * 3 + [alpha]).round().astype("u1")
    directory = write_tiff_frames(tmp_path / "in", [frame] * 2, extrasamples=["assocalpha"])
    np.testing.assert_allclose(read_stack(directory)[0][..., :3], 204, atol=2)


def test_read_stack_omits_unspecified_fourth_sample(tmp_path):
    frame = np.dstack([PLANE, PLANE // 2, PLANE // 3, 0 * PLANE])
    stack = read_stack(write_tiff_frames(tmp_path, [frame] * 2, extrasamples=["unspecified"]))
    np.testing.assert_array_equal(stack[0], frame[..., :3])
    assert "neither colour nor alpha" in stack.notes[0]
