"""The contract of `fuse` and `aligned_frames`: types, memory, progress and optional packages."""

import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from helpers import generate_frames, render_tilted_plane, write_tiff_frames
from hypothesis import given
from hypothesis import strategies as st
from stack_helpers import build_shifts

from mfif_core import InputError, aligned_frames, fuse, read_stack
from mfif_core.metrics.truth import psnr
from mfif_experiments.render import builtin
from mfif_stack import array_store
from mfif_stack.alignment.geometry import compute_valid_mask
from mfif_stack.io.reading import read_image, read_pages


@given(generate_frames(), st.integers(2, 5))
def test_fuse_returns_identical_frames_unchanged(frame, frame_count):
    image = fuse([frame] * frame_count).image
    assert (image.dtype, image.shape) == (frame.dtype, frame.shape)
    np.testing.assert_array_equal(image, frame)


@given(generate_frames())
def test_exact_fusion_keeps_dtype_and_shape_and_copies_the_indexed_frame(frame):
    stack = [frame, frame[::-1], frame[:, ::-1]]
    result = fuse(stack, align=False, exact=True)
    assert (result.image.dtype, result.image.shape) == (frame.dtype, frame.shape)
    for index, source in enumerate(stack):
        mask = result.index == index
        np.testing.assert_array_equal(result.image[mask], source[mask])


@pytest.mark.parametrize(
    ("dtype", "offset"), [("i1", -128), ("i2", -3000), ("i4", 2**30), ("u4", 2**32 - 256)]
)
def test_fuse_keeps_signed_and_32_bit_integers(scene, dtype, offset):
    stack = [(frame[..., 1].astype(int) + offset).astype(dtype) for frame in scene.frames]
    result = fuse(stack, align=False, exact=True)
    assert result.image.dtype == dtype
    np.testing.assert_array_equal(result.image, np.choose(result.index, stack))
    copied = result.image.astype(int) - offset
    repainted = fuse(stack).image.astype(int) - offset
    sharp = scene.sharp[..., 1]
    assert psnr(repainted, sharp) > psnr(copied, sharp)


@given(st.integers(0, 99), st.integers(2, 7), st.booleans())
def test_fuse_gives_the_same_image_for_reversed_frames(seed, frame_count, has_motion):
    stack = builtin.scene(seed, frame_count, (96, 80), blur=4, moving=has_motion).frames
    assert psnr(fuse(stack).image, fuse(stack[::-1]).image) > 40


def test_fuse_neither_modifies_nor_aliases_its_input(scene):
    stack = np.array(scene.frames)
    stack.flags.writeable = False
    assert not np.shares_memory(fuse(stack).image, stack)


def test_fuse_holds_few_of_300_frames_in_memory(scene):
    frame_references = []
    live_counts = []

    class LazyStack:
        def __len__(self):
            return 300

        def __getitem__(self, index):
            frame = scene.frames[0 if index == 299 else 2][:48, :48].copy()
            frame_references.append(weakref.ref(frame))
            live_counts.append(sum(reference() is not None for reference in frame_references))
            return frame

    assert fuse(LazyStack()).index.dtype == np.uint16
    assert max(live_counts) < 20


def test_fuse_calls_progress_once_for_each_frame():
    frames, _, _ = render_tilted_plane(12)
    calls = []
    assert fuse([*frames[6:], *frames[:6]], progress=lambda: calls.append(1)).plan.notes
    assert len(calls) == 12


@pytest.mark.parametrize("mode", ["estimated", "none", "given"])
def test_aligned_frames_yields_the_frames_that_the_result_used(mode, monkeypatch):
    monkeypatch.setattr(array_store, "MEMORY_BUDGET_BYTES", 100_000)
    frames = builtin.scene(11, 5, (240, 180), blur=5, moving=True, sway=2.5).frames
    align = {"estimated": True, "none": False, "given": np.array(build_shifts(5, 1.5))}[mode]
    result = pickle.loads(pickle.dumps(fuse(frames, align=align, exact=True)))
    aligned = dict(aligned_frames(frames, result))
    expected = np.choose(result.index[..., None], [aligned[index] for index in range(5)])
    assert np.abs(result.image.astype(int) - expected).max() <= 1


def test_command_crops_image_index_and_aligned_frames_to_the_common_area(run_mfif, tmp_path):
    scene = builtin.scene(5, 4, (200, 160), moving=True)
    directory = write_tiff_frames(tmp_path / "frames", scene.frames, resolution=(300, 300))
    image_path = tmp_path / "fused.tif"
    index_path = tmp_path / "index.png"
    aligned_directory = tmp_path / "aligned"
    options = ["--exact", "--crop", "--reference", 0]
    outputs = ["-o", image_path, "--index", index_path, "--aligned", aligned_directory]
    assert "reference: f1.tif" in run_mfif("fuse", directory, *options, *outputs)
    index = read_image(index_path)
    aligned = list(read_stack(aligned_directory))
    np.testing.assert_array_equal(read_image(image_path), np.choose(index[..., None], aligned))
    assert read_pages(image_path)[0].tags.dpi == (300, 300)
    result = fuse(scene.frames, reference=0)
    valid_masks = [compute_valid_mask(transform, 160, 200) for transform in result.motions]
    common_mask = np.all(valid_masks, 0)
    assert common_mask[result.common_area].all()
    assert 0.93 * common_mask.sum() < index.size < common_mask.size


@pytest.mark.parametrize("method", ["dtmstack", "dtmnet"])
@pytest.mark.cuda
def test_fuse_on_cuda_matches_the_cpu_or_reports_no_gpu(scene, method):
    if torch.cuda.is_available():
        gpu_index = fuse(scene.frames, method, device="cuda").index
        assert np.mean(gpu_index == fuse(scene.frames, method).index) > 0.99
    else:
        with pytest.raises(InputError, match="no CUDA GPU"):
            fuse(scene.frames, method, device="cuda")


def test_default_method_needs_no_torch_and_dtmnet_names_its_extra(stack_directory, tmp_path):
    program = "import sys; sys.modules['torch'] = None; import mfif_core.__main__ as m; m.main()"
    arguments = ["fuse", stack_directory, "--overwrite", "-o", tmp_path / "fused.png"]
    command = [sys.executable, "-c", program, *arguments]
    subprocess.run(command, check=True)
    process = subprocess.run([*command, "--method", "dtmnet"], capture_output=True, text=True)
    assert process.returncode == 1
    assert "'paper' extra" in process.stderr
