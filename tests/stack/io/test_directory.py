"""Which files of a directory are frames, and the errors for inconsistent stacks."""

import sys

import numpy as np
import pytest
from PIL import Image

from mfif_core import fuse, read_stack, write_image
from mfif_stack.io.reading import read_image


@pytest.fixture(scope="module")
def expected_image(scene):
    """The default fusion of the scene's frames."""
    return fuse(scene.frames).image


def test_fuse_command_ignores_hidden_sidecar_and_raw_files(
    run_mfif, stack_directory, output_path, expected_image
):
    for name in ("._f1.png", ".DS_Store", "Thumbs.db", "f1.xmp", "f1.CR2", "f2.NEF", "notes.txt"):
        (stack_directory / name).write_bytes(b"not an image")
    (stack_directory / "old.png").mkdir()
    (stack_directory / "f2.png").rename(stack_directory / "f2.PNG")
    assert "3 frames" in run_mfif("fuse", stack_directory, "-o", output_path)
    np.testing.assert_array_equal(read_image(output_path), expected_image)


def test_read_stack_excludes_earlier_results(run_mfif, stack_directory, expected_image):
    for name in ("sharp.png", "sharp.png", "other.tif", "f4.png", "f4.png"):
        index_options = ["--index", stack_directory / "index.png"]
        stdout = run_mfif(
            "fuse", stack_directory, "-o", stack_directory / name, "--overwrite", *index_options
        )
        assert "3 frames" in stdout
        np.testing.assert_array_equal(read_image(stack_directory / name), expected_image)
    assert len(read_stack(stack_directory)) == 3
    # Saving the result in an editor drops the Software tag.
    Image.fromarray(expected_image).save(stack_directory / "sharp.png")
    assert len(read_stack(stack_directory, outputs=[stack_directory / "sharp.png"])) == 3


def test_read_stack_reads_directory_of_results(stack_directory, tmp_path):
    stack = read_stack(stack_directory)
    slab_directory = tmp_path / "slabs"
    slab_directory.mkdir()
    for index in range(2):
        result = fuse(stack[index : index + 2])
        write_image(slab_directory / f"{index}.tif", result.image, like=stack)
    assert len(read_stack(slab_directory)) == 2


def test_read_stack_sorts_non_ascii_paths_numerically(run_mfif, tmp_path, scene, expected_image):
    directory = tmp_path / "très net 焦点 [1]"
    directory.mkdir()
    for name, frame in zip(("图 2", "图 10", "图 12"), scene.frames, strict=True):
        Image.fromarray(frame).save(directory / f"{name}.png")
    np.testing.assert_array_equal(list(read_stack(directory)), scene.frames)
    run_mfif("fuse", directory, "-o", directory / "résultat 好.png")
    np.testing.assert_array_equal(Image.open(directory / "résultat 好.png"), expected_image)


def test_fuse_command_names_frame_with_other_size_channels_or_content(
    run_rejected_command, stack_directory, scene, output_path
):
    Image.fromarray(scene.sharp[:, 1:]).save(stack_directory / "f1.png")
    message = run_rejected_command("fuse", stack_directory, "-o", output_path)
    assert all(part in message for part in ("f1.png is 199x160", "200x160"))
    Image.fromarray(scene.sharp[..., 0]).save(stack_directory / "f1.png")
    assert "f1.png is grey" in run_rejected_command("fuse", stack_directory, "-o", output_path)
    Image.fromarray(scene.sharp[::-1, ::-1]).save(stack_directory / "f1.png")
    message = run_rejected_command("fuse", stack_directory, "-o", output_path)
    assert "f1.png cannot be aligned" in message


def test_fuse_command_rejects_too_few_frames(
    run_rejected_command, stack_directory, tmp_path, output_path
):
    assert "only" in run_rejected_command("fuse", stack_directory / "f1.png", "-o", output_path)
    assert "no images" in run_rejected_command("fuse", tmp_path, "-o", output_path)
    assert "no such file" in run_rejected_command("fuse", tmp_path / "missing", "-o", output_path)


def test_fuse_command_names_unreadable_format_in_directory(
    run_rejected_command, tmp_path, output_path, monkeypatch
):
    for name in ("a.czi", "b.czi", "notes.txt"):
        (tmp_path / name).write_bytes(b"data")
    message = run_rejected_command("fuse", tmp_path, "-o", output_path)
    assert "; .czi files cannot be read" in message
    (tmp_path / "c.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    assert "c.HEIC is damaged" in run_rejected_command("fuse", tmp_path, "-o", output_path)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert "'heic' extra" in run_rejected_command("fuse", tmp_path, "-o", output_path)
