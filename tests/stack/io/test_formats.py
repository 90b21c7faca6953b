"""Each file format decodes to the pixels that a viewer displays."""

import os
import subprocess
import sys

import cv2
import numpy as np
import OpenImageIO as oiio
import pillow_heif
import pytest
import tifffile
from PIL import Image

from mfif_core import InputError, read_stack
from mfif_stack.io.reading import read_image


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_fuse_command_reproduces_16_bit_opencv_files_exactly(
    run_mfif, tmp_path, suffix, channel_count
):
    rng = np.random.default_rng(0)
    frame = rng.integers(65536, size=(8, 8, channel_count), dtype="u2").squeeze()
    paths = [tmp_path / f"{name}.{suffix}" for name in "ab"]
    for path in paths:
        cv2.imwrite(str(path), frame)
    run_mfif("fuse", *paths, "-o", tmp_path / "o.png")
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "o.png"), cv2.IMREAD_UNCHANGED), frame)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_read_image_converts_palette_to_rgb(tmp_path, scene, suffix):
    image = Image.fromarray(scene.sharp).quantize(200)
    image.save(tmp_path / f"a.{suffix}")
    np.testing.assert_allclose(read_image(tmp_path / f"a.{suffix}"), image.convert("RGB"), atol=1)


@pytest.mark.parametrize("kind", ["planar", "jpeg", "CMYK", "1", "LA", "cmyk.jpg", "named.png"])
def test_read_image_matches_pillow_for_unusual_encodings(tmp_path, scene, kind):
    path = tmp_path / (kind if "." in kind else "a.tif")
    image = Image.fromarray(scene.sharp)
    if kind == "planar":
        tifffile.imwrite(path, scene.sharp.transpose(2, 0, 1), photometric="rgb", planarconfig=2)
    elif kind == "jpeg":
        tifffile.imwrite(path, scene.sharp, photometric="rgb", compression="jpeg")
    elif "." in kind:
        image.convert("CMYK" if "cmyk" in kind else "RGB").save(path, "JPEG")
    else:
        image.convert(kind).save(path)
    mode = {"1": "L", "LA": "LA"}.get(kind, "RGB")
    expected = Image.open(path).convert(mode)
    assert np.abs(read_image(path).astype(int) - np.array(expected)).mean() < 1.1
    assert read_stack([path, path]).pages[0].layout.channel_count == len(expected.getbands())


@pytest.mark.parametrize("suffix", ["avif", "heic", "webp", "bmp", "ppm", "jp2", "exr"])
def test_fuse_command_reads_each_format_from_non_utf8_directory(run_mfif, tmp_path, scene, suffix):
    directory = tmp_path / "in"
    directory.mkdir()
    for index in range(2):
        path = directory / f"f{index}.{suffix}"
        if suffix == "heic":
            pillow_heif.from_pillow(Image.fromarray(scene.sharp)).save(path, quality=95)
        elif suffix == "exr":
            oiio.ImageBuf(scene.sharp / np.float32(255)).write(str(path))
        else:
            Image.fromarray(scene.sharp).save(path, quality=95)
    directory = directory.rename(tmp_path / os.fsdecode(b"K\xe4fer"))
    run_mfif("fuse", directory, "-o", tmp_path / "o.png")
    image = read_image(tmp_path / "o.png")
    scale = 257 if suffix == "exr" else 1
    assert np.abs(image / scale - scene.sharp).mean() < 4


@pytest.mark.parametrize(("mode", "expected"), [("RGBa", 199), ("RGBA", 100)])
def test_read_image_returns_straight_heic_alpha(tmp_path, mode, expected):
    stored = np.full((32, 32, 4), (100, 100, 100, 128), "u1")
    pillow_heif.from_bytes(mode, (32, 32), stored.tobytes()).save(tmp_path / "a.heic", quality=-1)
    assert read_image(tmp_path / "a.heic")[0, 0] == pytest.approx([expected] * 3 + [128], abs=1)


def test_read_image_scales_10_bit_heic_alpha_to_full_range(tmp_path):
    stored = np.full((32, 32, 4), 65535, "u2")
    heif_file = pillow_heif.from_bytes("RGBA;16", (32, 32), stored.tobytes())
    heif_file.save(tmp_path / "a.heic", quality=-1)
    assert read_image(tmp_path / "a.heic")[..., 3].min() == 65535


def write_exr(path, channel_names):
    """Write a constant, distinct plane for each channel, and return the planes by name."""
    spec = oiio.ImageSpec(32, 24, len(channel_names), "float")
    spec.channelnames = channel_names
    spec.alpha_channel = -1
    values = {
        name: np.full((24, 32), 1 if name == "A" else ord(name[-1])) for name in channel_names
    }
    image = np.dstack(list(values.values()))
    buffer = oiio.ImageBuf(spec)
    buffer.set_pixels(oiio.ROI(), image.astype("f4"))
    buffer.write(str(path))
    return values


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ("R G B Z", "R G B"),
        ("R G B A Z", "R G B A"),
        ("Y Z", "Y"),
        ("v.R v.G v.B Z", "v.R v.G v.B"),
    ],
)
def test_read_stack_omits_exr_depth_channel(tmp_path, stored, expected):
    values = write_exr(tmp_path / "a.exr", stored.split())
    stack = read_stack([tmp_path / "a.exr"] * 2)
    expected_image = np.dstack([values[name] for name in expected.split()]).squeeze()
    np.testing.assert_array_equal(stack[0], expected_image)
    assert stack.notes[0].endswith(": Z")


@pytest.mark.parametrize("is_subsampled", [False, True])
def test_read_image_reports_luminance_chroma_exr_as_unsupported(tmp_path, is_subsampled):
    path = tmp_path / "a.exr"
    write_exr(path, ["Y", "RY", "BY"])
    data = bytearray(path.read_bytes())
    subsampled_names = (b"RY\0", b"BY\0") if is_subsampled else ()
    for name in subsampled_names:
        sampling_offset = data.index(name) + len(name) + 8
        data[sampling_offset] = data[sampling_offset + 4] = 2
    path.write_bytes(data)
    with pytest.raises(InputError, match="unsupported feature") as error:
        read_image(path)
    assert "damaged" not in str(error.value).removeprefix(str(path))


def test_fuse_command_does_not_import_tifffile_for_jpeg(tmp_path, scene):
    for index, frame in enumerate(scene.frames):
        Image.fromarray(frame).save(tmp_path / f"f{index}.jpg")
    program = (
        "import sys; from mfif_core.cli.main import main; main(sys.argv[1:]);"
        "print({'tifffile', 'imagecodecs'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, "fuse", tmp_path, "-o", tmp_path / "o.tif"]
    assert subprocess.check_output(command, text=True).splitlines()[-1] == "set()"
