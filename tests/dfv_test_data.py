"""Write small substitutes for the DFV paper's datasets and for its authors' checkpoint."""

import csv
import re
import zlib

import h5py
import numpy as np
import OpenImageIO as oiio
import tifffile
import torch
from helpers import TESTS_DIRECTORY

from mfif_experiments.data import depth_sets

CHECKPOINT_DIRECTORY = TESTS_DIRECTORY / "dfv-checkpoint"


def install_miniature_datasets(data_directory, monkeypatch):
    """Point `MFIF_DATA` at FoD500 and DDFF-12 in their published formats, cut from one scene."""
    monkeypatch.setenv("MFIF_DATA", str(data_directory))
    stack = depth_sets.load_traced("000")
    _write_fod500(stack)
    _write_ddff12(stack)


def _write_fod500(stack):
    directory = depth_sets.get_manual_dataset_path("fod500")
    directory.mkdir(parents=True)
    depth = np.dstack([2 * stack.truth[:96, :96], np.zeros((96, 96, 2))]).astype(np.float16)
    for scene_index in (0, 399, 400, 499):
        for frame_index, frame in enumerate(stack.frames):
            path = directory / f"{scene_index:06}_{frame_index:02}All.tif"
            tifffile.imwrite(path, frame[:96, :96])
        oiio.ImageBuf(depth).write(str(directory / f"{scene_index:06}Dpt.exr"))


def _write_ddff12(stack):
    path = depth_sets.get_manual_dataset_path("ddff12")
    path.parent.mkdir()
    frames = np.repeat(stack.frames, 2, 0)[:, :71, :90].astype(np.float32)
    disparity = (0.03 / stack.truth[:71, :90]).astype(np.float32)
    disparity[:10] = 0
    with h5py.File(path, "w") as file:
        for split, stack_count in (("train", 3), ("val", 2)):
            file[f"stack_{split}"] = [frames] * stack_count
            file[f"disp_{split}"] = [disparity] * stack_count


def save_authors_checkpoint(path):
    """Write a checkpoint in the authors' format, with the seeded weights of expected.csv."""
    lines = (CHECKPOINT_DIRECTORY / "keys.tsv").read_text().splitlines()
    tensors = {}
    for row in csv.DictReader(lines, delimiter="\t"):
        shape = [int(size) for size in re.findall(r"\d+", row["shape"])]
        tensors[row["key"]] = _generate_tensor(row["key"], shape)
    path.parent.mkdir(exist_ok=True)
    torch.save({"state_dict": tensors, "epoch": 3, "best": 0.1}, path)
    return path


def _generate_tensor(key, shape):
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    rng = np.random.default_rng(zlib.crc32(key.encode()))
    if len(shape) > 1:
        fan_in = np.prod(shape[1:])
        values = rng.standard_normal(shape) * np.sqrt(1.3 / fan_in)
    elif key.endswith(("weight", "running_var")):
        values = rng.uniform(0.5, 1.5, shape)
    else:
        values = 0.1 * rng.standard_normal(shape)
    return torch.tensor(values, dtype=torch.float32)
