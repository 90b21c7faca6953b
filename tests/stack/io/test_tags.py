"""A result keeps the metadata of its reference frame, and malformed metadata is not an error."""

from io import BytesIO

import numpy as np
import pytest
from helpers import require_datasets
from hypothesis import given
from hypothesis import strategies as st
from io_helpers import RGB_IMAGE, build_profile, write_result_with_tags, write_tagged_frames
from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.PngImagePlugin import putchunk
from PIL.TiffImagePlugin import IFDRational

from mfif_core import depth_from_focus, fuse, read_stack, write_image
from mfif_experiments.data import datasets
from mfif_stack.io.reading import read_image, read_pages

SUFFIXES = ["jpg", "png", "tif"]
#: The tag code of the subject area, which Pillow has no name for.
SUBJECT_AREA = 0x9214


@pytest.mark.parametrize("source_suffix", SUFFIXES)
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_fuse_command_copies_tags_of_reference_frame(
    run_mfif, tmp_path, scene, source_suffix, suffix
):
    profile = build_profile("Wide")
    directory = write_tagged_frames(tmp_path / "in", scene.frames, [profile] * 3, source_suffix)
    run_mfif("fuse", directory, "-o", tmp_path / f"o.{suffix}")
    result = Image.open(tmp_path / f"o.{suffix}")
    assert result.info["icc_profile"] == profile
    tags = result.getexif()
    assert (tags[Base.Make], tags[Base.Model]) == ("Maker", "Model 2")
    photo_tags = tags.get_ifd(IFD.Exif)
    assert photo_tags[Base.DateTimeOriginal] == "2026:05:02 10:00:00"
    assert photo_tags[Base.ISOSpeedRatings] == 200


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_write_image_keeps_exif_gps_xmp_and_iptc_in_each_format(tmp_path, scene, suffix):
    lens = tuple(IFDRational(*pair) for pair in ((100, 1), (100, 1), (28, 10), (0, 0)))
    exif = Image.Exif()
    exif[Base.ImageDescription] = "Käfer 焦点".encode()
    exif[Base.Copyright] = "(c) the owner"
    exif[Base.Orientation] = 1
    exif[IFD.Exif] = {
        Base.LensSpecification: lens,
        Base.UserComment: b"ASCII\0\0\0note",
        Base.MakerNote: b"maker notes",
    }
    exif[IFD.GPSInfo] = {0: b"\2\3\0\0"}  # a version and no position, as Nikon cameras write
    xmp = b'<x:xmpmeta xmlns:x="adobe:ns:meta/" tiff:Orientation="6" xmp:Rating="4"/>'
    iptc = b"\x1c\x02\x19\x00\x06beetle"
    payload = b"Photoshop 3.0\x008BIM\x04\x04\0\0\0\0\0\x0b" + iptc + b"\0"
    app13_segment = b"\xff\xed" + (len(payload) + 2).to_bytes(2) + payload
    options = {"exif": exif, "xmp": xmp, "extra": app13_segment, "dpi": (300, 300)}
    first_path = write_result_with_tags(tmp_path, scene.sharp, "jpg", suffix, **options)
    second_path = tmp_path / "second.jpg"
    write_image(second_path, scene.sharp, like=read_stack([first_path] * 3))
    for result in map(Image.open, (first_path, second_path)):
        tags = result.getexif()
        assert tags[Base.ImageDescription].encode("latin-1").decode() == "Käfer 焦点"
        assert tags[Base.Copyright] == "(c) the owner"
        photo_tags = tags.get_ifd(IFD.Exif)
        apertures = photo_tags[Base.LensSpecification][2:]
        assert [(value.numerator, value.denominator) for value in apertures] == [(14, 5), (0, 0)]
        assert photo_tags[Base.UserComment] == b"ASCII\0\0\0note"
        assert Base.MakerNote not in photo_tags
        assert tags.get_ifd(IFD.GPSInfo) == {0: b"\2\3\0\0"}
        assert result.info["xmp"] == xmp.replace(b'"6"', b'"1"')
        assert result.info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert result.info["photoshop"][0x0404] == iptc


def test_read_stack_reads_png_metadata_after_pixels(tmp_path):
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    exif[Base.Make] = "Maker"
    encoded = BytesIO()
    Image.fromarray(RGB_IMAGE).save(encoded, "PNG")
    with (tmp_path / "a.png").open("wb") as file:
        file.write(encoded.getvalue()[:-12])  # without the IEND chunk
        putchunk(file, b"eXIf", exif.tobytes()[6:])
        putchunk(file, b"tEXt", b"Author\0Ada")
        putchunk(file, b"IEND")
    stack = read_stack([tmp_path / "a.png"] * 3)
    np.testing.assert_array_equal(stack[0], np.rot90(RGB_IMAGE, -1))
    write_image(tmp_path / "o.jpg", stack[0], like=stack)
    tags = Image.open(tmp_path / "o.jpg").getexif()
    assert (tags[Base.Orientation], tags[Base.Make], tags[Base.Artist]) == (1, "Maker", "Ada")


def test_write_image_omits_tags_that_exceed_jpeg_segment(tmp_path, scene):
    source_tags = {
        Base.ImageDescription: "a" * 70_000,
        Base.Make: "Maker",
        Base.XMLPacket: b"x" * 70_000,
    }
    path = write_result_with_tags(tmp_path, scene.sharp, "tif", "jpg", tiffinfo=source_tags)
    tags = Image.open(path).getexif()
    assert tags[Base.Make] == "Maker"
    assert Base.ImageDescription not in tags


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.integers(6, 200), st.integers(0, 255)), min_size=8, max_size=30))
def test_corrupt_exif_never_fails_read_or_write(tmp_path_factory, byte_changes):
    directory = tmp_path_factory.mktemp("exif")
    exif = Image.Exif()
    exif[Base.Make] = "Maker"
    exif[Base.XResolution] = IFDRational(72)
    exif[Base.YResolution] = IFDRational(72)
    exif[Base.ResolutionUnit] = 2
    exif[Base.Software] = "App"
    exif[IFD.Exif] = {
        Base.ExposureTime: IFDRational(1, 60),
        Base.ColorSpace: 1,
        IFD.Interop: {Base.InteropIndex: "R98"},
    }
    exif[IFD.GPSInfo] = {1: "N"}
    data = bytearray(exif.tobytes())
    for offset, value in byte_changes:
        data[min(offset, len(data) - 1)] = value
    Image.new("RGB", (9, 9), "red").save(directory / "a.jpg", exif=bytes(data))
    stack = read_stack([directory / "a.jpg"] * 3)
    for suffix in SUFFIXES:
        path = directory / f"o.{suffix}"
        write_image(path, stack[0], like=stack)
        np.testing.assert_allclose(read_image(path), stack[0], atol=2)
        assert read_pages(path)[0].tags.is_result


def test_write_image_tags_do_not_depend_on_previous_call(tmp_path, scene):
    stack = read_stack(write_tagged_frames(tmp_path / "in", scene.frames, [None] * 3))
    image = fuse(stack).image
    depth = depth_from_focus(stack, [2, 1, 3], align=False)
    write_image(tmp_path / "sharp.tif", image, like=stack)
    write_image(tmp_path / "depth.tif", depth.depth, like=stack, reference=depth.reference)
    models = [
        Image.open(tmp_path / f"{name}.tif").getexif()[Base.Model] for name in ("sharp", "depth")
    ]
    assert models == ["Model 2", "Model 1"]


@require_datasets("stacks")
@pytest.mark.parametrize("name", datasets.list_stacks("stacks"))
def test_write_image_keeps_real_camera_tags_in_each_format(tmp_path, name):
    stack = read_stack(datasets.get_data_root() / "stacks" / name)
    source_tags = Image.open(stack.pages[0].path).getexif()
    for suffix in SUFFIXES:
        write_image(tmp_path / f"o.{suffix}", np.zeros((9, 9, 3), "u1"), like=stack, reference=0)
        result = Image.open(tmp_path / f"o.{suffix}")
        expected_tags = set(source_tags.get_ifd(IFD.Exif)) - {Base.MakerNote, SUBJECT_AREA}
        assert expected_tags <= set(result.getexif().get_ifd(IFD.Exif))
