"""The time, channel and z axes of single-plane files come from their names."""

import numpy as np
import pytest
import tifffile
from io_helpers import HYPERSTACK, read_hyperstack_array

from mfif_core import InputError, read_hyperstack, read_stack


def write_named_planes(directory, pattern, data=HYPERSTACK):
    """Write one TIFF for each plane of `data`, named by the format string `pattern`."""
    for t, c, z in np.ndindex(data.shape[:3]):
        name = pattern.format(
            t=t, c=c, z=z, dye=("DAPI", "GFP488")[c], signed=5 * z - 10, serial=2 * z + c
        )
        tifffile.imwrite(directory / f"{name}.tif", data[t, c, z])


@pytest.mark.parametrize(
    ("pattern", "time_point_count"),
    [
        ("img_channel{c:03}_position000_time{t:09}_z{z:03}", 3),
        ("img_{t:09}_{dye}_{z:03}", 3),
        ("Series004_t{t}_z{z}_ch{c:02}", 3),
        ("s_C00{c}Z00{z}T00{t}", 3),
        ("cell_w{c}{dye}_z{signed}", 1),
        ("scan-2_Ch{c}_{z:06}", 1),
        ("img_{serial:04}_ch{c}", 1),
        ("r01c01f01p0{z}-ch{c}sk1", 1),
    ],
)
def test_read_hyperstack_reads_axes_from_file_names(tmp_path, pattern, time_point_count):
    write_named_planes(tmp_path, pattern, HYPERSTACK[:time_point_count])
    for source in (tmp_path, sorted(tmp_path.iterdir())):
        np.testing.assert_array_equal(read_hyperstack_array(source), HYPERSTACK[:time_point_count])
        stack = read_hyperstack(source)[0][1]
        assert (stack.has_acquisition, stack.has_z_order) == (True, True)


@pytest.mark.parametrize(
    ("pattern", "has_acquisition"),
    [
        ("img_channel000_position000_time000000000_z{z:03}", True),
        ("t{z}", False),
        ("c{z}", False),
        ("Z7_000{z}", False),
        ("z{z}_t10{z}", False),
        ("pos{z}", False),
    ],
)
def test_read_stack_reads_names_with_one_counter_as_z(tmp_path, pattern, has_acquisition):
    write_named_planes(tmp_path, pattern, HYPERSTACK[:1, :1])
    stack = read_stack(tmp_path)
    np.testing.assert_array_equal(list(stack), HYPERSTACK[0, 0])
    assert (stack.has_acquisition, stack.has_z_order) == (has_acquisition, has_acquisition)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("img_channel000_position00{c}_time000000000_z{z:03}", "different stacks"),
        ("{dye}_z{z}", "different stacks"),
        ("img_channel00{c}_position000_time00000000{z}_z000", "no z axis"),
        ("img_channel00{c}_position00{z}_time000000000_z000", "no z axis|different stacks"),
        ("img_ch{c}_time{z}", "no z axis"),
    ],
)
def test_read_hyperstack_rejects_names_of_several_stacks_or_without_z(tmp_path, pattern, message):
    write_named_planes(tmp_path, pattern, HYPERSTACK[:1])
    with pytest.raises(InputError, match=message):
        read_hyperstack(tmp_path)


def test_read_hyperstack_rejects_unlabeled_file_and_omits_incomplete_time_point(tmp_path):
    write_named_planes(tmp_path, "a_t{t}_c{c}_z{z}")
    (tmp_path / "a_t2_c1_z3.tif").rename(tmp_path / "overview.tif")
    with pytest.raises(InputError, match=r"overview\.tif has no channel"):
        read_hyperstack(tmp_path)
    (tmp_path / "overview.tif").unlink()
    np.testing.assert_array_equal(read_hyperstack_array(tmp_path), HYPERSTACK[:2])
