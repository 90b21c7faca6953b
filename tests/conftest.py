"""The fixtures that several test directories share."""

import pytest
from helpers import write_rgb_image
from hypothesis import settings

from mfif_core.cli.main import main
from mfif_experiments.render import builtin

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def scene():
    """A rendered scene with thin wires: three frames of 200x160 pixels, without motion."""
    return builtin.scene(7, 3, (200, 160))


@pytest.fixture
def stack_directory(tmp_path, scene):
    """The directory tmp_path/shots, with the frames of `scene` as f1.png, f2.png and f3.png."""
    directory = tmp_path / "shots"
    for number, frame in enumerate(scene.frames, 1):
        write_rgb_image(directory / f"f{number}.png", frame)
    return directory


@pytest.fixture(scope="session")
def pair_scenes():
    """Three rendered scenes with two frames of 80x64 pixels, by the names s1, s2 and s10."""
    return {f"s{seed}": builtin.scene(seed, 2, (80, 64)) for seed in (1, 2, 10)}


@pytest.fixture
def comparison_directory(tmp_path, monkeypatch, pair_scenes):
    """The working directory, with `pair_scenes` in pairs/ and truth/, and source A in first/."""
    monkeypatch.chdir(tmp_path)
    for name, scene in pair_scenes.items():
        for side, frame in zip("AB", scene.frames, strict=True):
            write_rgb_image(tmp_path / f"pairs/{name}_{side}.png", frame)
        write_rgb_image(tmp_path / f"truth/{name}.bmp", scene.sharp)
        write_rgb_image(tmp_path / f"first/{name}_fused.png", scene.frames[0])
    return tmp_path


@pytest.fixture
def run_mfif(capfd):
    """A function that runs `mfif`, asserts success and an empty stderr, and returns stdout."""

    def run_command(*args):
        exit_status = main([str(arg) for arg in args])
        stdout, stderr = capfd.readouterr()
        assert (exit_status, stderr) == (0, ""), stderr
        return stdout

    return run_command


@pytest.fixture
def run_rejected_command(capfd, tmp_path):
    """A function that runs `mfif`, asserts a one-line error and no changed file, and returns it."""

    def read_files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def run_command(*args):
        original_files = read_files()
        exit_status = main([str(arg) for arg in args])
        stderr = capfd.readouterr().err
        assert exit_status == 1
        assert stderr.startswith("mfif: error: ")
        assert stderr.count("\n") == 1
        assert read_files() == original_files
        return stderr

    return run_command
