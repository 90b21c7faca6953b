"""The time, channel and z axes of TIFF files come from their metadata."""

import json
import struct

import cv2
import numpy as np
import pytest
import tifffile
from io_helpers import (
    HYPERSTACK,
    PLANE,
    read_hyperstack_array,
)
from PIL.ExifTags import Base

from mfif_core import (
    InputError,
    fuse,
    read_hyperstack,
    read_stack,
)
from mfif_stack.io.reading import read_image


@pytest.mark.parametrize("options", [{}, {"bigtiff": True}, {"byteorder": ">"}, {"imagej": True}])
def test_fuse_command_reads_multi_page_tiff_as_stack(
    run_mfif, tmp_path, scene, output_path, options
):
    tifffile.imwrite(tmp_path / "z.tif", np.array(scene.frames), photometric="rgb", **options)
    assert "3 frames" in run_mfif("fuse", tmp_path / "z.tif", "-o", output_path)
    expected = fuse(scene.frames, exact=True) if "imagej" in options else fuse(scene.frames)
    np.testing.assert_array_equal(read_image(output_path), expected.image)


def test_fuse_command_rejects_repeated_truncated_or_non_z_multi_page_tiff(
    run_rejected_command, tmp_path, scene, output_path
):
    path = tmp_path / "z.tif"
    cv2.imwritemulti(str(path), scene.frames * 2)
    assert "give it alone" in run_rejected_command("fuse", path, path, "-o", output_path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    assert "z.tif is damaged or truncated" in run_rejected_command("fuse", path, "-o", output_path)
    tifffile.imwrite(path, np.zeros((3, 2, 9, 9), "u1"), imagej=True, metadata={"axes": "TCYX"})
    assert "not one z stack" in run_rejected_command("fuse", path, "-o", output_path)


@pytest.mark.parametrize("is_preview_first", [False, True])
def test_read_stack_excludes_unflagged_preview_page(tmp_path, scene, is_preview_first):
    preview = scene.sharp[::4, ::4]
    pages = [preview, *scene.frames] if is_preview_first else [*scene.frames, preview]
    with tifffile.TiffWriter(tmp_path / "z.tif") as file:
        for page in pages:
            file.write(page, photometric="rgb", metadata=None)
    np.testing.assert_array_equal(list(read_stack(tmp_path / "z.tif")), scene.frames)


def test_read_stack_reads_imagej_file_with_single_header(tmp_path, scene):
    stack = np.array(scene.frames)[..., 0].astype("u2")
    path = tmp_path / "z.tif"
    tifffile.imwrite(path, stack, imagej=True, truncate=True, metadata={"axes": "ZYX"})
    np.testing.assert_array_equal(list(read_stack(path)), stack)
    path.write_bytes(path.read_bytes()[:-999])
    with pytest.raises(InputError, match="incomplete or truncated"):
        read_stack(path)


@pytest.mark.parametrize(("page_count", "time_point_count"), [(29, 2), (24, 2), (13, 0), (1, 0)])
def test_read_hyperstack_reads_complete_time_points_of_interrupted_imagej_file(
    tmp_path, page_count, time_point_count
):
    path = tmp_path / "a.tif"
    description = tifffile.imagej_description((3, 5, 2, 24, 32), "TZCYX")
    with tifffile.TiffWriter(path) as file:
        for plane in HYPERSTACK.swapaxes(1, 2).reshape(-1, 24, 32)[:page_count]:
            file.write(plane, description=description, metadata=None)
    if time_point_count:
        np.testing.assert_array_equal(read_hyperstack_array(path), HYPERSTACK[:time_point_count])
    else:
        with pytest.raises(InputError, match=r"incomplete.* 30 planes, and some are missing"):
            read_hyperstack(path)


@pytest.mark.parametrize("axes", ["TCZYX", "ZCTYX", "CTZYX", "tzcyx"])
@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"truncate": True}])
def test_named_axes_of_plain_tiff_are_read_and_preserved(tmp_path, run_mfif, axes, options):
    stored = HYPERSTACK.transpose(["TCZYX".index(axis) for axis in axes.upper()])
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, stored, photometric="minisblack", metadata={"axes": axes}, **options)
    np.testing.assert_array_equal(read_hyperstack_array(path), HYPERSTACK)
    run_mfif("fuse", path, "-o", tmp_path / "o.tif", "--no-align")
    with tifffile.TiffFile(tmp_path / "o.tif") as file:
        assert file.series[0].axes == axes.upper().replace("Z", "")


@pytest.mark.parametrize("channel_count", [3, 4])
def test_read_hyperstack_reads_planar_samples_as_channels(tmp_path, channel_count):
    data = HYPERSTACK.reshape(6, 5, 24, 32)[:channel_count]
    options = {"photometric": "rgb", "planarconfig": "separate", "metadata": {"axes": "ZCYX"}}
    tifffile.imwrite(tmp_path / "a.tif", data.swapaxes(0, 1), **options)
    np.testing.assert_array_equal(read_hyperstack_array(tmp_path / "a.tif")[0], data)


def test_read_stack_reads_planar_samples_as_focus_steps(tmp_path):
    options = {"photometric": "rgb", "planarconfig": "separate", "metadata": {"axes": "ZYX"}}
    tifffile.imwrite(tmp_path / "a.tif", HYPERSTACK[0, 0, :3], **options)
    np.testing.assert_array_equal(list(read_stack(tmp_path / "a.tif")), HYPERSTACK[0, 0, :3])


@pytest.mark.parametrize("sample_count", [2, 3, 4, 5])
def test_read_hyperstack_reads_unspecified_gray_samples_as_channels(tmp_path, sample_count):
    frame = np.dstack([PLANE // (1 + index) for index in range(sample_count)])
    for name in "ab":
        options = {"photometric": "minisblack", "planarconfig": "contig"}
        extra_samples = ["unspecified"] * (sample_count - 1)
        tifffile.imwrite(tmp_path / f"{name}.tif", frame, extrasamples=extra_samples, **options)
    (channels,) = read_hyperstack(tmp_path)
    np.testing.assert_array_equal(np.dstack([stack[1] for stack in channels]), frame)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (HYPERSTACK[0], {}, "axes QQYX"),
        (HYPERSTACK[0, 0], {"metadata": {"axes": "CYX"}}, "5 channels but no z axis"),
        (HYPERSTACK[0, 0], {"metadata": {"axes": "TYX"}, "imagej": True}, "5 time points but no z"),
        (HYPERSTACK[0, 0], {"metadata": {"axes": "TYX"}, "ome": True}, "5 time points but no z"),
    ],
)
def test_read_hyperstack_rejects_file_without_z_axis(tmp_path, data, options, message):
    tifffile.imwrite(tmp_path / "a.tif", data, **options)
    with pytest.raises(InputError, match=message):
        read_hyperstack(tmp_path / "a.tif")


def test_read_stack_rejects_second_series_but_ignores_thumbnail(tmp_path):
    for name, second_series in (("two", HYPERSTACK[0, 1]), ("one", HYPERSTACK[0, 1, 0, :8, :8])):
        with tifffile.TiffWriter(tmp_path / f"{name}.ome.tif") as file:
            file.write(HYPERSTACK[0, 0], metadata={"axes": "ZYX"})
            file.write(second_series, metadata={"axes": "ZYX"[-second_series.ndim :]})
    np.testing.assert_array_equal(list(read_stack(tmp_path / "one.ome.tif")), HYPERSTACK[0, 0])
    with pytest.raises(InputError, match="2 series"):
        read_stack(tmp_path / "two.ome.tif")


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {"planarconfig": "separate"}])
def test_read_hyperstack_merges_multichannel_files_along_z(tmp_path, options):
    for z in range(5):
        metadata = None if "planarconfig" in options else {"axes": "CYX"}
        path = tmp_path / f"f{z}.tif"
        tifffile.imwrite(
            path, HYPERSTACK[0, :, z], photometric="minisblack", metadata=metadata, **options
        )
    np.testing.assert_array_equal(read_hyperstack_array(tmp_path), HYPERSTACK[:1])


def test_read_hyperstack_groups_independent_ome_files_by_channel_name(tmp_path):
    for z, c in np.ndindex(5, 2):
        metadata = {"Channel": {"Name": ("GFP", "DAPI")[c]}}
        tifffile.imwrite(tmp_path / f"f{2 * z + c}.ome.tif", HYPERSTACK[0, c, z], metadata=metadata)
    np.testing.assert_array_equal(read_hyperstack_array(tmp_path), HYPERSTACK[:1])


def build_mmstack_page(plane, offset, *, is_last):
    """Return the bytes of a page at `offset`: its directory, its pixels and its JSON metadata."""
    directory_size = 162  # the entry count, 13 entries and the offset of the next page
    plane_metadata = b'{"a": 1}'
    pixels_offset = offset + directory_size
    metadata_offset = pixels_offset + plane.nbytes
    tags = {
        Base.ImageWidth: 32,
        Base.ImageLength: 24,
        Base.BitsPerSample: 16,
        Base.Compression: 1,
        Base.PhotometricInterpretation: 1,
        Base.StripOffsets: pixels_offset,
        Base.Orientation: 1,
        Base.SamplesPerPixel: 1,
        Base.RowsPerStrip: 24,
        Base.StripByteCounts: plane.nbytes,
        Base.PlanarConfiguration: 1,
        Base.ResolutionUnit: 1,
    }
    entries = [struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items()]
    micromanager_tag = 51123
    entries.append(struct.pack("<HHII", micromanager_tag, 2, len(plane_metadata), metadata_offset))
    next_offset = 0 if is_last else metadata_offset + len(plane_metadata)
    directory = struct.pack("<H", len(entries)) + b"".join(entries) + struct.pack("<I", next_offset)
    return directory + plane.tobytes() + plane_metadata


def write_mmstack(path, planes, position):
    """Write Micro-Manager's stack format: a summary, then planes by (t, c, z), then an index."""
    summary = {"MicroManagerVersion": "2.0", "Prefix": "run", "Positions": 2, "z-step_um": 1.5}
    summary_json = json.dumps(summary | {"Frames": 3, "Channels": 2, "Slices": 5}).encode()
    summary_json += b" " * (len(summary_json) % 2)
    body = b""
    index_map = b""
    body_offset = 40 + len(summary_json)
    for page_number, ((t, c, z), plane) in enumerate(planes.items(), 1):
        offset = body_offset + len(body)
        body += build_mmstack_page(plane, offset, is_last=page_number == len(planes))
        index_map += struct.pack("<5I", c, z, t, position, offset)
    # The magic numbers mark the index map, the display settings, the comments and the summary.
    header = struct.pack("<2sH3I", b"II", 42, body_offset, 54773648, body_offset + len(body))
    header += struct.pack("<6I", 483765892, 0, 99384722, 0, 2355492, len(summary_json))
    index_map = struct.pack("<2I", 3453623, len(planes)) + index_map
    path.write_bytes(header + summary_json + body + index_map)


def test_read_hyperstack_selects_stage_position_of_micromanager_file(tmp_path):
    keys = sorted(np.ndindex(3, 2, 5), key=lambda key: (key[0], key[2]))[:26]
    for position in range(2):
        planes = {key: HYPERSTACK[key] + position for key in keys}
        write_mmstack(tmp_path / f"run_MMStack_Pos{position}.ome.tif", planes, position)
    path = tmp_path / "run_MMStack_Pos1.ome.tif"
    np.testing.assert_array_equal(read_hyperstack_array(path), HYPERSTACK[:2] + 1)
    assert read_hyperstack(path)[0][0].z == [0, 1.5, 3, 4.5, 6]
