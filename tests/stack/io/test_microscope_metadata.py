"""LUTs, units, plane positions and channel metadata are read, and written to the result."""

import numpy as np
import pytest
import tifffile
from io_helpers import PLANE

from mfif_core import read_hyperstack, read_stack, write_image
from mfif_stack.io.reading import read_image

VOLUME = np.stack([PLANE] * 5)
RAMP = np.arange(256, dtype="u2")
COLORMAP = np.stack([RAMP, RAMP // 2, 255 - RAMP]) << 8


@pytest.mark.parametrize("time_point_count", [1, 2])
@pytest.mark.parametrize("name", ["o.tif", "o.ome.tif"])
@pytest.mark.parametrize(
    ("dtype", "photometric", "colormap"),
    [
        ("u1", "palette", COLORMAP),
        ("u1", "miniswhite", None),
        ("u2", "miniswhite", None),
        ("u2", "minisblack", COLORMAP),
    ],
)
def test_fuse_command_keeps_imagej_lut_without_applying_it(
    run_mfif, tmp_path, time_point_count, name, dtype, photometric, colormap
):
    source = tmp_path / "a.tif"
    output = tmp_path / name
    index_path = tmp_path / "index.tif"
    data = np.stack([VOLUME] * time_point_count).astype(dtype)
    options = {"imagej": True, "colormap": colormap, "resolution": (4, 4)}
    tifffile.imwrite(source, data, metadata={"axes": "TZYX", "unit": "um"}, **options)
    with tifffile.TiffFile(source, mode="r+") as file:
        for page in file.pages:
            tag = page.aspage().tags["PhotometricInterpretation"]
            tag.overwrite(tifffile.PHOTOMETRIC[photometric.upper()])
    run_mfif("fuse", source, "-o", output, "--index", index_path, "--no-align")
    with tifffile.TiffFile(output) as file:
        np.testing.assert_array_equal(file.asarray(), data[:, 0].squeeze(), strict=True)
        assert file.pages[0].photometric.name.lower() == photometric
        np.testing.assert_array_equal(file.pages[0].colormap, colormap)
        assert file.series[0].mpp == pytest.approx((0.25, 0.25))
    with tifffile.TiffFile(index_path) as file:
        assert (file.pages[0].photometric.name, file.pages[0].colormap) == ("MINISBLACK", None)
    if time_point_count == 1:
        np.testing.assert_array_equal(read_image(output), PLANE)


def test_results_keep_lut_and_display_range_of_each_channel(run_mfif, tmp_path):
    luts = [(COLORMAP >> 8).astype("u1"), (COLORMAP[::-1] >> 8).astype("u1")]
    metadata = {"axes": "ZCYX", "mode": "composite", "LUTs": luts, "Ranges": (0, 9, 1, 99)}
    data = np.stack([VOLUME] * 2, 1)
    tifffile.imwrite(tmp_path / "a.tif", data, imagej=True, metadata=metadata)
    run_mfif("fuse", tmp_path / "a.tif", "-o", tmp_path / "o.tif", "--no-align")
    write_image(tmp_path / "one.tif", PLANE, like=read_hyperstack(tmp_path / "a.tif")[0][1])
    with tifffile.TiffFile(tmp_path / "o.tif") as file:
        np.testing.assert_array_equal(file.imagej_metadata["LUTs"], luts)
        assert file.imagej_metadata["Ranges"] == (0, 9, 1, 99)
    with tifffile.TiffFile(tmp_path / "one.tif") as file:
        np.testing.assert_array_equal(file.pages[0].colormap, COLORMAP[::-1])
        assert file.imagej_metadata["max"] == 99


def test_write_image_keeps_imagej_value_calibration(tmp_path):
    calibration = {"cf": 0, "c0": -32768, "c1": 1, "vunit": "HU"}
    tifffile.imwrite(
        tmp_path / "a.tif", VOLUME, imagej=True, metadata={"axes": "ZYX"} | calibration
    )
    write_image(tmp_path / "o.tif", PLANE, like=read_stack(tmp_path / "a.tif"))
    with tifffile.TiffFile(tmp_path / "o.tif") as file:
        assert calibration.items() <= file.imagej_metadata.items()


@pytest.mark.parametrize(
    ("metadata", "z_step"),
    [
        ({"unit": "micron"}, 1),
        ({"unit": "\\u00B5m", "spacing": 2}, 2),
        ({"unit": "Micrometres", "spacing": 2}, 2),
        ({"unit": "millimeter", "spacing": 0.5}, 500),
        ({"unit": "inch", "spacing": 0.001}, 25.4),
        ({"unit": "\\u00C5", "spacing": 5000}, 0.5),
        ({"unit": "um", "zunit": "nm", "spacing": 250}, 0.25),
        ({"unit": "pixel", "zunit": "mm"}, 1000),
        ({"unit": "um", "zunit": "sec", "spacing": 2}, None),
        ({"unit": "pixel", "spacing": 2}, None),
        ({}, None),
    ],
)
def test_stack_z_converts_imagej_spacing_to_microns(tmp_path, metadata, z_step):
    tifffile.imwrite(tmp_path / "a.tif", VOLUME, imagej=True, metadata={"axes": "ZYX", **metadata})
    expected = z_step and pytest.approx(z_step * np.arange(5))
    assert read_stack(tmp_path / "a.tif").z == expected


def test_write_image_converts_separate_imagej_y_unit(tmp_path):
    metadata = {"axes": "ZYX", "unit": "um", "yunit": "nm"}
    tifffile.imwrite(
        tmp_path / "a.tif", VOLUME, imagej=True, resolution=(2, 0.01), metadata=metadata
    )
    write_image(tmp_path / "o.tif", PLANE, like=read_stack(tmp_path / "a.tif"))
    with tifffile.TiffFile(tmp_path / "o.tif") as file:
        assert file.pages[0].get_resolution("micrometer") == pytest.approx((2, 10))


@pytest.mark.parametrize(
    "options",
    [{"imagej": True, "resolution": (1 / 0.325,) * 2}, {"ome": True}],
    ids=["imagej", "ome"],
)
def test_fuse_command_keeps_pixel_size(run_mfif, tmp_path, scene, options):
    metadata = {"axes": "ZYX", "unit": "um", "PhysicalSizeX": 0.325, "PhysicalSizeY": 0.325}
    volume = np.array(scene.frames)[..., 0]
    tifffile.imwrite(tmp_path / "z.tif", volume, metadata=metadata, **options)
    run_mfif("fuse", tmp_path / "z.tif", "-o", tmp_path / "o.tif")
    with tifffile.TiffFile(tmp_path / "o.tif") as file:
        assert file.pages[0].get_resolution("micrometer") == pytest.approx((1 / 0.325,) * 2)
        assert not (file.is_imagej or file.is_ome)  # the source's description declares a z axis


@pytest.mark.parametrize(
    ("positions", "unit", "expected"),
    [
        ([9, 7, 6, 3, 2], "mm", [9000, 7000, 6000, 3000, 2000]),
        ([50, 52, 54, 58, 66], None, [50, 52, 54, 58, 66]),
        ([0, 2e-6, 4e-6, 6e-6, 8e-6], "reference frame", [0, 2, 4, 6, 8]),
        ([7] * 5, "nm", [0, 2, 4, 6, 8]),
    ],
)
def test_stack_z_uses_ome_positions_or_z_step(tmp_path, positions, unit, expected):
    planes = {"PositionZ": positions} | ({"PositionZUnit": [unit] * 5} if unit else {})
    metadata = {"axes": "ZYX", "PhysicalSizeZ": 2, "Plane": planes}
    tifffile.imwrite(tmp_path / "a.ome.tif", VOLUME, metadata=metadata)
    assert read_stack(tmp_path / "a.ome.tif").z == pytest.approx(expected)


def test_stack_z_uses_positions_of_each_time_point_and_file(tmp_path):
    metadata = {"axes": "ZTYX", "Plane": {"PositionZ": list(range(10))}}
    tifffile.imwrite(tmp_path / "a.ome.tif", np.stack([VOLUME] * 2, 1), metadata=metadata)
    assert read_hyperstack(tmp_path / "a.ome.tif")[1][0].z == [1, 3, 5, 7, 9]
    paths = [tmp_path / f"{index}.ome.tif" for index in range(3)]
    for path, position in zip(paths, (4, 5, 9), strict=True):
        tifffile.imwrite(path, PLANE, metadata={"Plane": {"PositionZ": [position]}})
    assert read_stack(paths).z == [4, 5, 9]


def read_ome_pixels(path):
    """Return the Pixels element of an OME-TIFF as a dict."""
    return tifffile.xml2dict(tifffile.tiffcomment(path))["OME"]["Image"]["Pixels"]


def test_ome_results_keep_channel_metadata(run_mfif, tmp_path):
    channels = [
        {
            "Name": "\N{GREEK SMALL LETTER ALPHA}-tubulin",
            "EmissionWavelength": 519.5,
            "ExcitationWavelength": 488,
        },
        {"Name": "DIC", "Color": -1},
    ]
    metadata = {"axes": "CZYX", "Channel": channels, "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25}
    source = tmp_path / "a.ome.tif"
    tifffile.imwrite(source, np.stack([VOLUME] * 2), metadata=metadata)
    run_mfif("fuse", source, "-o", tmp_path / "o.ome.tif", "--no-align")
    written_channels = read_ome_pixels(tmp_path / "o.ome.tif")["Channel"]
    for index, stack in enumerate(read_hyperstack(source)[0]):
        path = tmp_path / f"{index}.ome.tiff"
        write_image(path, PLANE, like=stack)
        element = read_ome_pixels(path)
        assert channels[index].items() <= element["Channel"].items()
        assert channels[index].items() <= written_channels[index].items()
        assert (element["PhysicalSizeX"], element["PhysicalSizeY"]) == (0.5, 0.25)
    write_image(tmp_path / "map.ome.tif", PLANE, like=stack, is_map=True)
    assert "Name" not in read_ome_pixels(tmp_path / "map.ome.tif")["Channel"]


@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_write_image_selects_ome_by_suffix_without_stack(tmp_path, channel_count, dtype):
    dtype = "u2" if dtype == "i2" and channel_count % 2 == 0 else dtype
    image = np.dstack([PLANE] * channel_count).squeeze().astype(dtype)
    path = tmp_path / "o.OME.TIF"
    write_image(path, image)
    with tifffile.TiffFile(path) as file:
        assert file.series[0].kind == "ome"
    np.testing.assert_array_equal(read_image(path), image, strict=True)
