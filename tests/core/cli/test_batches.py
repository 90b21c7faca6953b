"""Batches of stacks: --out-dir and --format."""

import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

from mfif_core import fuse
from mfif_core.cli.main import main
from mfif_stack.io.reading import read_image


@pytest.mark.parametrize(
    ("command", "suffix", "image_format"),
    [("fuse", "jpg", "JPEG"), ("fuse", "ome.tif", "TIFF"), ("depth", "tif", "TIFF")],
)
def test_commands_process_directory_of_stacks_as_batch(
    run_mfif, run_rejected_command, stack_directory, tmp_path, command, suffix, image_format
):
    for name in ("one", "two"):
        shutil.copytree(stack_directory, tmp_path / "day" / name)
    assert "--out-dir" in run_rejected_command(command, tmp_path / "day", "-o", tmp_path / "o.tif")
    output_directory = tmp_path / "day" / "results"
    for _ in range(2):  # the second run must not read the results as a stack
        options = ["--out-dir", output_directory, "--format", suffix, "--overwrite"]
        run_mfif(command, tmp_path / "day", *options)
    paths = sorted(output_directory.iterdir())
    assert [path.name for path in paths] == [f"one.{suffix}", f"two.{suffix}"]
    assert Image.open(paths[0]).format == image_format


def test_format_option_replaces_whole_ome_suffix(run_mfif, tmp_path, scene):
    tifffile.imwrite(tmp_path / "a.ome.tif", np.array(scene.frames), metadata={"axes": "ZYXS"})
    for options in ([], ["--format", "png"]):
        run_mfif("fuse", tmp_path / "a.ome.tif", "--out-dir", tmp_path / "out", *options)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.ome.tif", "a.png"]


def test_commands_reject_mixed_batch_and_single_file_options(
    run_rejected_command, stack_directory, tmp_path
):
    message = run_rejected_command(
        "fuse", stack_directory, "-o", tmp_path / "o.png", "--format", "tif"
    )
    assert "--out-dir" in message
    message = run_rejected_command(
        "depth", stack_directory, stack_directory, "-o", tmp_path / "o.tif"
    )
    assert "--out-dir" in message
    message = run_rejected_command(
        "depth", stack_directory, "--out-dir", tmp_path, "--preview", "p.png"
    )
    assert "one file" in message


def test_batch_continues_after_unreadable_stack(stack_directory, tmp_path, capfd, scene):
    damaged_directory = shutil.copytree(stack_directory, tmp_path / "bad")
    last_directory = shutil.copytree(stack_directory, tmp_path / "v1.2")
    (damaged_directory / "f2.png").write_bytes(b"")
    output_directory = tmp_path / "out"
    inputs = [str(stack_directory), str(damaged_directory), str(last_directory)]
    assert main(["fuse", *inputs, "--out-dir", str(output_directory)]) == 1
    assert "f2.png is empty" in capfd.readouterr().err
    assert sorted(path.name for path in output_directory.iterdir()) == ["shots.png", "v1.2.png"]
    expected = fuse(scene.frames).image
    np.testing.assert_array_equal(read_image(output_directory / "v1.2.png"), expected)


def test_batch_rejects_stacks_with_equal_names(stack_directory, tmp_path, capfd):
    duplicate_directory = shutil.copytree(stack_directory, tmp_path / "day2" / "shots")
    output_directory = tmp_path / "out"
    inputs = [str(stack_directory), str(duplicate_directory)]
    assert main(["fuse", *inputs, "--out-dir", str(output_directory), "--overwrite"]) == 1
    assert "also named shots" in capfd.readouterr().err
    assert not list(output_directory.iterdir())


def test_batch_never_overwrites_frame_of_another_stack(stack_directory, tmp_path, capfd):
    other_directory = shutil.copytree(stack_directory, tmp_path / "f1")
    frame_bytes = (stack_directory / "f1.png").read_bytes()
    inputs = [str(stack_directory), str(other_directory)]
    for _ in range(2):
        assert main(["fuse", *inputs, "--out-dir", str(stack_directory), "--overwrite"]) == 1
        captured = capfd.readouterr()
        assert "shots.png: fused 3 frames" in captured.out
        assert "f1.png is one of the inputs" in captured.err
    assert (stack_directory / "f1.png").read_bytes() == frame_bytes
