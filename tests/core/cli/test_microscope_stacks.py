"""Fusion and depth of ImageJ and OME-TIFF files with channels and time points."""

import tracemalloc

import numpy as np
import pytest
import tifffile
from helpers import render_tilted_plane

from mfif_core import InputError, fuse_channels, read_hyperstack, read_stack
from mfif_core.cli.main import main
from mfif_core.metrics.truth import psnr
from mfif_experiments.render import scenes

#: One tilted plane (frames, sharp image, depth) for each of 2 time points and 2 channels.
TILTED_PLANES = [
    render_tilted_plane(6, photograph_name=name)
    for name in ("gravel", "grass", "brick", "astronaut")
]
COLOR_FRAMES = np.array([frames for frames, _, _ in TILTED_PLANES], np.uint16)
#: Axes T, C, Z, Y, X.
TIME_SERIES = COLOR_FRAMES[..., 0].reshape(2, 2, 6, 96, 160)
#: Axes T, C, Y, X.
SHARP_IMAGES = np.array([sharp[..., 0] for _, sharp, _ in TILTED_PLANES]).reshape(2, 2, 96, 160)


def write_hyperstack(path, data=TIME_SERIES, axes="TCZYX"):
    """Write `data` (T, C, Z, Y, X) in the order `axes`, as OME-TIFF or ImageJ by its name."""
    options = {"photometric": "minisblack"}
    if ".ome" in path.name:
        metadata = {
            "axes": axes,
            "PhysicalSizeX": 0.25,
            "PhysicalSizeY": 0.25,
            "PhysicalSizeZ": 500,
            "PhysicalSizeZUnit": "nm",
            "Channel": {"Name": ["DAPI", "A&B"]},
        }
    else:
        metadata = {"axes": axes, "unit": "um", "spacing": 0.5, "Labels": ["DAPI", "A&B"] * 12}
        options |= {"imagej": True, "resolution": (4, 4)}
    stored = data.transpose(["TCZYX".index(axis) for axis in axes])
    tifffile.imwrite(path, stored, metadata=metadata, **options)
    return path


def run_command(*arguments):
    """Run `mfif`, which must succeed. Unlike `run_mfif`, it allows messages on stderr."""
    assert main([str(argument) for argument in arguments]) == 0


@pytest.mark.parametrize(
    ("name", "axes"), [("a.ome.tif", "TCZYX"), ("a.ome.tif", "ZCTYX"), ("a.tif", "TZCYX")]
)
def test_fuse_command_copies_source_values_into_file_with_same_axes(tmp_path, capfd, name, axes):
    source = write_hyperstack(tmp_path / name, axes=axes)
    output_path = tmp_path / f"sharp-{name}"
    index_path = tmp_path / f"index-{name}"
    run_command("fuse", source, "-o", output_path, "--index", index_path)
    assert "measurements" in capfd.readouterr().out
    output_axes = axes.replace("Z", "")
    with tifffile.TiffFile(output_path) as file:
        assert file.series[0].axes == output_axes
        if file.is_ome:
            assert "A&amp;B" in file.ome_metadata
            assert 'PhysicalSizeX="0.25"' in file.ome_metadata
        else:
            assert "A&B" in str(file.imagej_metadata)
            assert "um" in str(file.imagej_metadata)
            assert file.pages[0].resolution == (4, 4)
    axis_order = [output_axes.index(axis) for axis in "TCYX"]
    fused = tifffile.imread(output_path).transpose(axis_order)
    frame_indices = tifffile.imread(index_path).transpose(axis_order).astype(int)
    selected_values = np.take_along_axis(TIME_SERIES, frame_indices[:, :, None], 2)
    np.testing.assert_array_equal(fused, selected_values[:, :, 0])
    assert psnr(fused, SHARP_IMAGES) > 31


@pytest.mark.parametrize(("name", "axes"), [("a.ome.tif", "TCZYX"), ("a.tif", "TZCYX")])
def test_depth_command_writes_one_map_per_time_point_in_microns(tmp_path, capfd, name, axes):
    source = write_hyperstack(tmp_path / name, axes=axes)
    output_path = tmp_path / f"depth-{name}"
    run_command("depth", source, "-o", output_path, "--fill", "--preview", tmp_path / "p.png")
    assert "in microns" in capfd.readouterr().out
    depth = tifffile.imread(output_path)
    assert depth.shape == (2, 96, 160)
    _, _, depth_in_frames = TILTED_PLANES[0]
    assert np.abs(depth - 0.5 * depth_in_frames).mean() < 0.2


def test_fuse_channels_aligns_empty_channel_with_other_channel():
    shifted_frames = [np.roll(frame, 2 * index, 1) for index, frame in enumerate(TIME_SERIES[0, 0])]
    noise_frames = list(np.random.default_rng(0).poisson(5, (6, 96, 160)).astype("u2"))
    noise_result, shifted_result = fuse_channels([noise_frames, shifted_frames], exact=True)
    np.testing.assert_array_equal(noise_result.motions, shifted_result.motions)
    np.testing.assert_allclose(np.diff(noise_result.motions[:, 0, 2]), 2, atol=0.4)


def test_fuse_command_does_not_correct_exposure_of_measurements(tmp_path):
    bleached_frames = (TIME_SERIES[:1, :1] * np.linspace(100, 60, 6)[:, None, None]).astype("u2")
    tifffile.imwrite(
        tmp_path / "z.tif", bleached_frames[0, 0], imagej=True, metadata={"axes": "ZYX"}
    )
    run_command("fuse", tmp_path / "z.tif", "-o", tmp_path / "o.tif")
    assert (tifffile.imread(tmp_path / "o.tif") == bleached_frames[0, 0]).any(0).all()


def test_hyperstack_rejects_png_output_crop_read_stack_and_single_plane(
    tmp_path, run_rejected_command
):
    path = write_hyperstack(tmp_path / "a.ome.tif")
    assert "only a .tif" in run_rejected_command("fuse", path, "-o", tmp_path / "o.png")
    assert "one stack" in run_rejected_command("fuse", path, "-o", tmp_path / "o.tif", "--crop")
    with pytest.raises(InputError, match="read_hyperstack"):
        read_stack(path)
    assert [len(channels) for channels in read_hyperstack(path)] == [2, 2]
    message = run_rejected_command(
        "fuse", write_hyperstack(path, TIME_SERIES[:, :, :1]), "-o", tmp_path / "o.tif"
    )
    assert "not one z stack" in message


def test_fuse_command_memory_does_not_grow_with_time_point_count(tmp_path):
    peak_bytes = []
    for time_point_count in (2, 2, 16):  # the first peak includes the imports
        path = write_hyperstack(
            tmp_path / "a.ome.tif", TIME_SERIES.repeat(time_point_count // 2, 0)
        )
        tracemalloc.start()
        run_command("fuse", path, "-o", tmp_path / "o.tif", "--overwrite", "--no-align")
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peak_bytes[2] - peak_bytes[1] < 14 * TIME_SERIES[0].nbytes / 6


def test_depth_command_finds_beads_and_marks_background_unknown(tmp_path):
    rng = np.random.default_rng(3)
    bead_positions = [(30, 30, 1), (30, 100, 9), (90, 40, 6), (95, 105, 3)]
    frames = np.full((12, 128, 320), 3, np.float32)
    rows, columns = np.indices((128, 320))
    for y, x, z in bead_positions:
        bead_mask = np.hypot(rows - y, columns - x) < 3
        bead = 150 * bead_mask.astype(np.float32)
        frames += [scenes.apply_defocus(bead, 1 + 2 * abs(z - index), 1) for index in range(12)]
    counts = 100 + rng.poisson(frames.clip(0))
    tifffile.imwrite(tmp_path / "z.tif", counts.astype("u2"))
    run_command("depth", tmp_path / "z.tif", "-o", tmp_path / "d.tif")
    depth = tifffile.imread(tmp_path / "d.tif")
    y, x, z = np.transpose(bead_positions)
    assert np.abs(depth[y, x] - z).mean() < 1
    assert np.isnan(depth[:, 200:]).mean() > 0.9
