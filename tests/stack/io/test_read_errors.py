"""A damaged, oversized or unsupported file gives an error that names it and the cause."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import write_tiff_frames
from io_helpers import RGB_IMAGE
from PIL import Image

from mfif_core import InputError, read_stack
from mfif_stack.io.reading import read_image


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("kept_fraction", [0, 0.001, 0.5, 0.97, "text"])
def test_fuse_command_names_damaged_frame(
    run_rejected_command, stack_directory, scene, output_path, suffix, kept_fraction
):
    path = stack_directory / f"f4.{suffix}"
    Image.fromarray(scene.frames[2]).save(path)
    data = path.read_bytes()
    if kept_fraction == "text":
        path.write_bytes(b"not an image\n" * 9)
    else:
        path.write_bytes(data[: int(len(data) * kept_fraction)])
    assert path.name in run_rejected_command("fuse", stack_directory, "-o", output_path)


def test_fuse_command_names_frame_with_nan(run_rejected_command, tmp_path, output_path):
    frames = np.ones((3, 9, 9), "f4")
    frames[2, 4, 4] = np.nan
    directory = write_tiff_frames(tmp_path / "in", frames)
    assert "f3.tif holds NaN" in run_rejected_command("fuse", directory, "-o", output_path)


@pytest.mark.parametrize("side", [23_000, 900_000])
def test_read_stack_rejects_oversized_header_before_decoding(stack_directory, side):
    data = bytearray((stack_directory / "f1.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)  # the width and the height in IHDR
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))  # its checksum
    (stack_directory / "f1.png").write_bytes(data)
    with pytest.raises(InputError, match=r"f1\.png"):
        read_stack(stack_directory)


def test_read_stack_rejects_frame_over_500_megapixels(tmp_path):
    tifffile.imwrite(tmp_path / "huge.tif", shape=(23_000, 23_000), dtype="u1")  # a sparse file
    with pytest.raises(InputError, match=r"huge\.tif is 23000x23000: the limit is 500 megapixels"):
        read_stack(tmp_path)


def insert_padding(data):
    """Insert two zero bytes before the first quantization table of a JPEG."""
    marker_offset = data.index(b"\xff\xdb")
    return data[:marker_offset] + b"\0\0" + data[marker_offset:]


def zero_scan_parameters(data):
    """Zero the last three bytes of a JPEG's scan header, as some Samsung phones do."""
    marker_offset = data.index(b"\xff\xda")
    header_length = int.from_bytes(data[marker_offset + 2 : marker_offset + 4])
    header_end = marker_offset + 2 + header_length
    return data[: header_end - 3] + bytes(3) + data[header_end:]


def append_trailer(data):
    """Append bytes after the end of a JPEG, as in a motion photo."""
    return data + b"a video"


@pytest.mark.parametrize(
    "modify_file", [bytes, insert_padding, zero_scan_parameters, append_trailer]
)
def test_read_image_accepts_nonstandard_jpeg_but_rejects_truncated_one(
    tmp_path, scene, capfd, modify_file
):
    path = tmp_path / "a.jpg"
    Image.fromarray(scene.sharp).save(path)
    expected = read_image(path)
    data = modify_file(path.read_bytes())
    path.write_bytes(data)
    np.testing.assert_array_equal(read_image(path), expected)
    assert capfd.readouterr().err == ""
    path.write_bytes(data[: len(data) * 2 // 3])
    with pytest.raises(InputError, match="damaged or truncated"):
        read_image(path)


def test_read_image_rejects_jpeg_with_missing_scan_data(tmp_path, scene):
    path = tmp_path / "a.jpg"
    Image.fromarray(scene.sharp).save(path)
    data = path.read_bytes()
    path.write_bytes(data[:2000] + data[4000:])
    with pytest.raises(InputError, match="damaged"):
        read_image(path)


def write_czi_header(path):
    path.write_bytes(b"ZISRAWFILE" + bytes(99))


def write_mp4_header(path):
    path.write_bytes(b"\0\0\0\x10ftypisom" + bytes(99))


def write_jbig_tiff(path):
    tifffile.imwrite(path, RGB_IMAGE)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["Compression"].overwrite(34661)


def write_volumetric_tiff(path):
    tifffile.imwrite(path, np.zeros((5, 16, 16), "u1"), volumetric=True)


def write_12_bit_jpeg(path):
    path.write_bytes(imagecodecs.jpeg8_encode(RGB_IMAGE.astype("u2"), bitspersample=12))


def write_malformed_ome_tiff(path):
    tifffile.imwrite(path, RGB_IMAGE, description="<OME><a></OME>", metadata=None)


@pytest.mark.parametrize(
    ("name", "write_file", "message"),
    [
        ("a.czi", write_czi_header, "not an image in a"),
        ("a.mp4", write_mp4_header, "is a video"),
        ("a.tif", write_jbig_tiff, "unsupported feature (compression JBIG)"),
        ("a.tif", write_volumetric_tiff, "a volume in one page"),
        ("a.jpg", write_12_bit_jpeg, "unsupported feature (cannot handle 12-bit"),
        ("a.tif", write_malformed_ome_tiff, "invalid OME-XML"),
    ],
)
def test_read_image_does_not_report_unsupported_file_as_damaged(
    tmp_path, name, write_file, message
):
    write_file(tmp_path / name)
    with pytest.raises(InputError) as error:
        read_image(tmp_path / name)
    cause = str(error.value).removeprefix(str(tmp_path))
    assert message in cause
    assert "damaged" not in cause
