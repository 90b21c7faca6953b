"""A result has the color space of its frames, however their files declare it."""

from io import BytesIO

import imagecodecs
import pillow_heif
import pytest
from io_helpers import (
    RGB_IMAGE,
    build_profile,
    convert_to_srgb,
    write_result_with_tags,
    write_tagged_frames,
)
from PIL import Image, ImageCms
from PIL.ExifTags import IFD, Base
from PIL.PngImagePlugin import PngInfo

from mfif_core import read_stack, write_image

SUFFIXES = ["jpg", "png", "tif"]


def test_read_stack_rejects_different_profiles_but_accepts_implicit_srgb(
    run_rejected_command, tmp_path, scene
):
    profiles = [build_profile(name) for name in ("Wide", "Wide", "Slim")]
    directory = write_tagged_frames(tmp_path / "in", scene.frames, profiles)
    assert "f3.jpg and" in run_rejected_command("fuse", directory, "-o", tmp_path / "o.tif")
    srgb_profiles = [build_profile("sRGB"), None, None]
    srgb_directory = write_tagged_frames(tmp_path / "srgb", scene.frames, srgb_profiles)
    assert len(read_stack(srgb_directory)) == 3


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_write_image_keeps_adobe_rgb_marker_and_adds_profile(tmp_path, scene, suffix):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.ColorSpace: 65535, IFD.Interop: {Base.InteropIndex: "R03"}}
    result = Image.open(write_result_with_tags(tmp_path, scene.sharp, "jpg", suffix, exif=exif))
    profile = result.info["icc_profile"]
    assert "Adobe RGB" in ImageCms.getProfileDescription(BytesIO(profile))
    assert result.getexif().get_ifd(IFD.Interop)[Base.InteropIndex] == "R03"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_write_image_keeps_linear_gamma_of_png(tmp_path, scene, suffix):
    chunks = PngInfo()
    chunks.add(b"gAMA", (100_000).to_bytes(4))
    path = write_result_with_tags(tmp_path, scene.sharp, "png", suffix, pnginfo=chunks)
    info = Image.open(path).info
    srgb_color = convert_to_srgb(info["icc_profile"], (55, 55, 55))
    assert srgb_color == pytest.approx((128, 128, 128), abs=1)
    assert info.get("gamma") == (1 if suffix == "png" else None)


@pytest.mark.parametrize("profile", [None, build_profile("Wide")], ids=["none", "wide"])
def test_write_image_adds_no_srgb_or_gamma_chunk_to_png(tmp_path, scene, profile):
    path = write_result_with_tags(tmp_path, scene.sharp, "tif", "png", icc_profile=profile)
    info = Image.open(path).info
    assert info.get("icc_profile") == profile
    assert not {"srgb", "gamma"} & set(info)


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg"])
@pytest.mark.parametrize("container", ["heic", "avif"])
@pytest.mark.parametrize(
    ("transfer", "signal", "expected"),
    [(16, 130, 186), (18, 128, 152), (8, 55, 128)],  # PQ: 100 nits of 203; HLG: 1/12 of 0.265
)
def test_write_image_keeps_nclx_color_space(
    tmp_path, container, suffix, transfer, signal, expected
):
    source = tmp_path / f"a.{container}"
    output = tmp_path / f"o.{suffix}"
    if container == "heic":
        heif_file = pillow_heif.from_pillow(Image.fromarray(RGB_IMAGE))
        heif_file.save(source, color_primaries=9, transfer_characteristics=transfer)
    else:
        source.write_bytes(imagecodecs.avif_encode(RGB_IMAGE, primaries=9, transfer=transfer))
    write_image(output, RGB_IMAGE, like=read_stack([source] * 3))
    profile = Image.open(output).info["icc_profile"]
    assert convert_to_srgb(profile, (signal,) * 3) == pytest.approx((expected,) * 3, abs=2)
    red_primary_xyy = ImageCms.ImageCmsProfile(BytesIO(profile)).profile.red_primary[1]
    assert red_primary_xyy[:2] == pytest.approx((0.708, 0.292), abs=0.005)
    code_points = bytes([9, transfer, 0, 1])
    assert b"cicp\0\0\0\0" + code_points in profile
    assert (b"cICP" + code_points in output.read_bytes()) == (suffix == "png")


def test_read_stack_builds_no_profile_for_srgb_heic(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(RGB_IMAGE)).save(tmp_path / "a.heic")
    assert read_stack([tmp_path / "a.heic"] * 2).pages[0].tags.icc == b""
