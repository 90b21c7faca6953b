"""Output paths are checked before any computation, and inputs are never replaced."""

import os

import numpy as np
import pytest
import tifffile

from mfif_core import InputError, read_stack, write_image
from mfif_core.cli import fuse as fuse_command
from mfif_core.cli.main import main
from mfif_stack.io.reading import read_image


def test_fuse_command_checks_outputs_before_fusing(
    run_rejected_command, stack_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(fuse_command, "fuse_channels", None)
    output_path = tmp_path / "o.png"
    command = ["fuse", stack_directory]
    assert "must end in" in run_rejected_command(*command, "-o", tmp_path / "o.gif")
    assert "is a directory" in run_rejected_command(*command, "-o", tmp_path)
    assert "cannot write in" in run_rejected_command(*command, "-o", tmp_path / "missing" / "o.png")
    assert "both" in run_rejected_command(*command, "-o", output_path, "--index", output_path)
    jpeg_path = tmp_path / "i.jpg"
    assert "JPEG" in run_rejected_command(*command, "-o", output_path, "--index", jpeg_path)
    assert "--out-dir" in run_rejected_command(*command, stack_directory, "-o", output_path)
    output_path.write_bytes(b"existing")
    assert "--overwrite" in run_rejected_command(*command, "-o", output_path)
    new_path = tmp_path / "new.png"
    assert "--overwrite" in run_rejected_command(*command, "-o", new_path, "--index", output_path)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_fuse_command_rejects_unwritable_directory(run_rejected_command, stack_directory):
    stack_directory.chmod(0o500)
    message = run_rejected_command("fuse", stack_directory, "-o", stack_directory / "o.png")
    assert "Permission denied" in message


def test_fuse_command_never_overwrites_input(run_rejected_command, stack_directory, tmp_path):
    (tmp_path / "link.png").symlink_to(stack_directory / "f1.png")
    for output in (stack_directory / "f1.png", tmp_path / "link.png"):
        for inputs in ([stack_directory], sorted(stack_directory.iterdir())):
            message = run_rejected_command("fuse", *inputs, "-o", output, "--overwrite")
            assert "input frames" in message
    for number, name in enumerate(("near", "middle", "far"), 1):
        (stack_directory / f"f{number}.png").rename(stack_directory / f"{name}.png")
    message = run_rejected_command(
        "fuse", stack_directory, "-o", stack_directory / "far.png", "--overwrite"
    )
    assert "input frames" in message


def test_write_image_replaces_file_only_with_overwrite(stack_directory, tmp_path, scene):
    write_image(tmp_path / "o.png", scene.sharp)
    with pytest.raises(InputError, match="exists"):
        write_image(tmp_path / "o.png", scene.frames[0])
    write_image(tmp_path / "o.png", scene.frames[0], overwrite=True)
    np.testing.assert_array_equal(read_image(tmp_path / "o.png"), scene.frames[0])
    stack = read_stack(stack_directory)
    with pytest.raises(InputError, match="input frames"):
        write_image(stack_directory / "f1.png", scene.sharp, like=stack, overwrite=True)


def test_overwrite_replaces_only_results_in_input_directory(
    run_rejected_command, stack_directory, scene
):
    for number, name in enumerate(("fly", "fly (1)", "fly (2)"), 1):
        (stack_directory / f"f{number}.png").rename(stack_directory / f"{name}.png")
    frame_path = stack_directory / "fly.png"
    fuse_arguments = ["fuse", stack_directory, "-o"]
    depth_arguments = ["depth", stack_directory, "-o", stack_directory / "d.tif", "--preview"]
    for arguments in (fuse_arguments, depth_arguments):
        assert "input frames" in run_rejected_command(*arguments, frame_path, "--overwrite")
    stack = read_stack(stack_directory, outputs=[frame_path])
    with pytest.raises(InputError, match="not a result of mfif"):
        write_image(frame_path, scene.sharp, like=stack, overwrite=True)


@pytest.mark.parametrize("channel_count", [1, 2])
def test_fuse_command_keeps_file_created_during_run(
    tmp_path, scene, monkeypatch, capfd, channel_count
):
    source = tmp_path / "a.tif"
    output = tmp_path / "o.tif"
    data = np.array(scene.frames)[..., :channel_count].transpose(0, 3, 1, 2)
    tifffile.imwrite(source, data, imagej=True, metadata={"axes": "ZCYX"})
    original_fuse_channels = fuse_command.fuse_channels

    def create_output_and_fuse(*args, **options):
        output.write_text("another program")
        return original_fuse_channels(*args, **options)

    monkeypatch.setattr(fuse_command, "fuse_channels", create_output_and_fuse)
    assert main(["fuse", str(source), "-o", str(output)]) == 1
    assert "o.tif exists" in capfd.readouterr().err
    assert output.read_text() == "another program"
    assert sorted(tmp_path.iterdir()) == [source, output]
