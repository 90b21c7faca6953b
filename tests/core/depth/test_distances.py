"""Repeated distances, and the decision between a stage and a lens."""

import numpy as np
import pytest
import tifffile
from helpers import write_tiff_frames

from mfif_core import depth_from_focus
from mfif_core.cli.main import main
from mfif_experiments.render import builtin, scenes

STAGE_POSITIONS = np.array([0, 0.5, 1, 1.5, 5, 5.5, 6])


def render_plane(focus_values, max_radius=12):
    """Return frames of a plane whose blur is linear in `focus_values`, and its depth."""
    image = builtin.load_photograph("gravel")[:96, :192].astype(np.float32)
    depth_row = np.linspace(min(focus_values), max(focus_values), 192, dtype=np.float32)
    depth = np.tile(depth_row, (96, 1))
    radius_per_unit = np.float32(max_radius / np.ptp(focus_values))
    frames = []
    for focus in focus_values:
        blurred = scenes.apply_defocus(image, abs(depth - focus) * radius_per_unit)
        frames.append(blurred.round().astype(np.uint8))
    return frames, depth


@pytest.mark.parametrize("repeats", [2, [1, 3, 1, 1, 2, 1, 2]])
def test_depth_from_focus_is_invariant_to_repeated_distances(repeats):
    positions = np.arange(7)
    expected = depth_from_focus(render_plane(positions)[0], positions)
    positions = np.repeat(positions, repeats)
    result = depth_from_focus(render_plane(positions)[0], positions)
    np.testing.assert_allclose(result.depth, expected.depth, atol=0.02)
    assert result.known.mean() > 0.9


@pytest.mark.parametrize(("origin", "scale"), [(0.1, 1), (1, 1), (10, 1), (25_000, 1), (0.3, 40)])
def test_depth_from_focus_is_equivariant_to_affine_stage_positions(origin, scale):
    frames, _ = render_plane(STAGE_POSITIONS)
    expected = depth_from_focus(frames, STAGE_POSITIONS).depth
    result = depth_from_focus(frames, origin + scale * STAGE_POSITIONS)
    assert not result.lens
    np.testing.assert_allclose((result.depth - origin) / scale, expected, atol=3e-3)


@pytest.mark.parametrize("distances", [np.linspace(1, 4, 7), 1 / np.linspace(1, 0.25, 7)])
@pytest.mark.parametrize("is_lens", [False, True])
def test_distance_type_is_inferred_from_frames_for_any_spacing(distances, is_lens):
    frames, depth = render_plane(-1 / distances if is_lens else distances)
    result = depth_from_focus(frames, distances)
    assert result.lens == is_lens
    expected = -1 / depth if is_lens else depth
    assert np.abs(result.depth / expected - 1).mean() < 0.05


@pytest.mark.parametrize("distance_type", [None, "lens"])
def test_distance_type_is_reported_and_overridable_in_command(distance_type, tmp_path, capfd):
    frames, _ = render_plane(STAGE_POSITIONS)
    distances = STAGE_POSITIONS + 1
    input_directory = write_tiff_frames(tmp_path / "stack", frames)
    output_path = tmp_path / "d.tif"
    arguments = ["depth", str(input_directory), "-o", str(output_path)]
    arguments += ["--distances", ",".join(map(str, distances))]
    if distance_type:
        arguments += ["--distance-type", distance_type]
    assert main(arguments) == 0
    assert f"taken as a {distance_type or 'stage'}'s" in capfd.readouterr().out
    expected = depth_from_focus(frames, distances, distance_type=distance_type)
    assert expected.lens == bool(distance_type)
    np.testing.assert_array_equal(tifffile.imread(output_path), expected.known_depth)
