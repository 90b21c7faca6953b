"""--threads limits a command, and the small stacks of a batch run side by side."""

import shutil
import threading

import pytest
import tifffile

from mfif_core.cli import batch, fuse
from mfif_core.cli.main import main
from mfif_stack import threads


@pytest.fixture
def batch_arguments(stack_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(threads._limit, "thread_count", 4)
    inputs = [shutil.copytree(stack_directory, tmp_path / name) for name in "dcba"]
    return ["fuse", *inputs, "--out-dir", tmp_path / "out", "--format", "tif"]


def spy_on_fusion(monkeypatch, callback):
    fuse_channels = fuse.fuse_channels

    def call_and_fuse(*arguments, **options):
        callback()
        return fuse_channels(*arguments, **options)

    monkeypatch.setattr(fuse, "fuse_channels", call_and_fuse)


def test_small_stacks_overlap_and_are_reported_in_order(
    run_mfif, batch_arguments, monkeypatch, tmp_path
):
    spy_on_fusion(monkeypatch, threading.Barrier(4, timeout=20).wait)
    lines = run_mfif(*batch_arguments).splitlines()
    paths = [tmp_path / "out" / f"{name}.tif" for name in "dcba"]
    assert [line.partition(": ")[0] for line in lines] == list(map(str, paths))
    assert len({tifffile.imread(path).tobytes() for path in paths}) == 1


@pytest.mark.parametrize(
    ("options", "small_bytes", "expected_count"), [(["--threads", "1"], 10**7, 1), ([], 0, 4)]
)
def test_stacks_run_in_turn_with_one_thread_or_if_large(
    run_mfif, batch_arguments, monkeypatch, options, small_bytes, expected_count
):
    monkeypatch.setattr(batch, "MAX_SMALL_FRAME_BYTES", small_bytes)
    calls = set()
    spy_on_fusion(
        monkeypatch, lambda: calls.add((threading.get_ident(), threads.get_thread_count()))
    )
    run_mfif(*batch_arguments, *options)
    assert calls == {(threading.get_ident(), expected_count)}


@pytest.mark.parametrize("value", ["0", "-2", "1.5", "all"])
def test_invalid_thread_count_is_a_usage_error(value, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["fuse", "frames", "-o", "out.tif", f"--threads={value}"])
    assert "--threads: expected a whole number" in capsys.readouterr().err
