"""Outputs lose no data, replace no file unasked, and are never left partially written."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from mfif_core import InputError, fuse, read_stack, write_image
from mfif_core.cli.main import main
from mfif_stack.io.files import atomic_write
from mfif_stack.io.formats import tiff_writer


def test_fuse_command_writes_image_and_index_map(run_mfif, stack_directory, tmp_path, scene):
    run_mfif(
        "fuse",
        stack_directory,
        "-o",
        tmp_path / "o.png",
        "--index",
        tmp_path / "i.png",
        "--no-align",
    )
    result = fuse(scene.frames, align=False)
    np.testing.assert_array_equal(Image.open(tmp_path / "o.png"), result.image)
    np.testing.assert_array_equal(Image.open(tmp_path / "i.png"), result.index)


@pytest.mark.parametrize(("dtype", "max_value"), [("u2", 65535), ("f4", 1), ("f2", 1)])
def test_write_image_scales_jpeg_values_without_overflow(tmp_path, dtype, max_value):
    ramp = np.tile(np.linspace(0, 1, 256), (16, 1))
    write_image(tmp_path / "o.jpg", (ramp * max_value).astype(dtype))
    np.testing.assert_allclose(Image.open(tmp_path / "o.jpg"), ramp * 255, atol=2)


def test_write_image_rejects_format_that_would_lose_data(tmp_path):
    with pytest.raises(InputError, match=r"write \.tif"):
        write_image(tmp_path / "o.png", np.full((9, 9), 40.0))
    with pytest.raises(InputError, match="transparency"):
        write_image(tmp_path / "o.jpg", np.zeros((9, 9, 4), "u1"))
    assert not list(tmp_path.iterdir())


def test_write_image_uses_bigtiff_above_size_limit(stack_directory, tmp_path, scene, monkeypatch):
    monkeypatch.setattr(tiff_writer, "MAX_CLASSIC_TIFF_BYTES", 0)
    monkeypatch.setattr(tiff_writer, "_STRIP_BYTES", 9000)
    write_image(tmp_path / "o.tif", scene.sharp, like=read_stack(stack_directory))
    with tifffile.TiffFile(tmp_path / "o.tif") as file:
        assert file.is_bigtiff
        np.testing.assert_array_equal(file.asarray(), scene.sharp)
    assert read_stack([tmp_path / "o.tif"] * 2).pages[0].tags.is_result


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("missing_bytes", [10, 9000])
def test_fuse_command_keeps_old_file_if_disk_is_full(
    run_mfif, stack_directory, tmp_path, suffix, missing_bytes
):
    output_path = tmp_path / f"o.{suffix}"
    run_mfif("fuse", stack_directory, "-o", output_path)
    size_limit = output_path.stat().st_size - missing_bytes
    output_path.write_bytes(b"old")
    program = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size_limit}, {size_limit}));"
        "from mfif_core.__main__ import main; main()"
    )
    arguments = ["fuse", stack_directory, "-o", output_path, "--overwrite"]
    process = subprocess.run([sys.executable, "-Bc", program, *arguments], capture_output=True)
    assert process.returncode == 1
    assert process.stderr.count(b"\n") == 1
    assert output_path.read_bytes() == b"old"
    assert sorted(tmp_path.iterdir()) == [output_path, stack_directory]


def test_keyboard_interrupt_during_write_leaves_no_file(stack_directory, tmp_path, monkeypatch):
    def interrupt_write(file, *_):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(tiff_writer, "write_file", interrupt_write)
    assert main(["fuse", str(stack_directory), "-o", str(tmp_path / "o.tif")]) == 130
    assert list(tmp_path.iterdir()) == [stack_directory]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_sigterm_during_write_leaves_no_file(stack_directory, tmp_path):
    program = (
        "import os, time; from mfif_stack.io.formats import png;"
        "from mfif_core.__main__ import main;"
        "png.write_file = lambda *_: (os.kill(os.getpid(), 15), time.sleep(9)); main()"
    )
    arguments = ["fuse", stack_directory, "-o", tmp_path / "o.png"]
    process = subprocess.run([sys.executable, "-c", program, *arguments])
    assert process.returncode == 128 + 15
    assert list(tmp_path.iterdir()) == [stack_directory]


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_atomic_write_never_replaces_without_overwrite(tmp_path, monkeypatch, has_hard_links):
    def reject_link(*_):
        raise PermissionError

    if not has_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", reject_link)
    path = tmp_path / "a.txt"
    with (
        pytest.raises(InputError, match="exists"),
        atomic_write(path, overwrite=False) as outer_path,
    ):
        outer_path.write_text("second")
        with atomic_write(path, overwrite=False) as inner_path:
            inner_path.write_text("first")
    assert path.read_text() == "first"
    assert list(tmp_path.iterdir()) == [path]
