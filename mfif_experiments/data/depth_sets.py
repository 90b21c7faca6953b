"""Focal stacks with true depth: the DFV paper's two sets, and their substitutes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_experiments import REPOSITORY_ROOT
from mfif_experiments.data import datasets
from mfif_experiments.data.checksums import compute_digest
from mfif_experiments.render import builtin, depth_map_stack, depth_synthesis, tracing
from mfif_experiments.render.depth_synthesis import FOD500_FOCUS_DISTANCES
from mfif_stack.errors import InputError
from mfif_stack.io.files import atomic_write

#: The disparity, in pixels, that is in focus in each of the ten frames of a DDFF-12 stack.
DDFF12_DISPARITIES = np.linspace(0.28, 0.02, 10)
#: The scene numbers of each split of FoD500, as in the DFV paper.
FOD500_SPLITS = {"train": range(400), "test": range(400, 500)}
#: The HDF5 name of each split of DDFF-12. The poster's Table 2 is on the validation part.
DDFF12_SPLITS = {"train": "train", "test": "val"}
#: The number of scenes in the set "layered", and of frames in each.
LAYERED_SCENE_COUNT = 12
LAYERED_FRAME_COUNT = 32

#: The name of the substitute that is rendered over FoD500's depth maps, and where it is cached.
FOD500_MAPS = "fod500_maps"
FOD500_MAPS_CACHE = REPOSITORY_ROOT / "runs" / FOD500_MAPS

#: The sets that `make data` cannot download: the path below the data root, and the instructions.
MANUAL_DOWNLOADS = {
    "fod500": (
        "fod500/fs_6",
        "FoD500 (Maximov, Galim and Leal-Taixe, CVPR 2020): unpack the folder fs_6 from\n"
        "  https://drive.google.com/file/d/1bR-WZQf44s0nsScC27HiEwaXPyEQ3-Dw/view",
    ),
    "ddff12": (
        "ddff12/my_ddff_trainVal.h5",
        "DDFF-12 (Hazirbas et al., ACCV 2018): save the HDF5 file with DFV's own split, which is\n"
        "  linked from https://github.com/fuy34/DFV",
    ),
}
#: The Google Drive file IDs of the DFV authors' trained networks, by method.
CHECKPOINT_DRIVE_IDS = {
    "fv": "1oF0MZC3zBY-HRlXOYDlHqiTJ_KgPfEQP",
    "dfv": "1kKJlZybv4Kbpn7Xa2f2K25VErOQyind8",
}


@dataclass(frozen=True)
class DepthStack:
    """A focal stack for depth from focus.

    Attributes:
        frames: uint8 RGB frames, in order of focus.
        distances: (frame_count,): each frame's focus in the set's unit, or None if unknown.
        truth: The (height, width) depth in that unit, or None if unknown. Without `distances`,
            its unit is the frame number, counted from 1.
        credit: A caption that names the source.
    """

    frames: list[NDArray]
    distances: NDArray | None
    truth: NDArray | None
    credit: str

    def subsample_frames(self, count: int) -> tuple[DepthStack, NDArray]:
        """Select evenly spaced frames, from the first to the last.

        Args:
            count: The number of frames to keep.

        Returns:
            The shorter stack, whose `truth` is unchanged, and the indices of its frames.
        """
        indices = np.linspace(0, len(self.frames) - 1, count).astype(int)
        frames = [self.frames[index] for index in indices]
        distances = None if self.distances is None else self.distances[indices]
        return replace(self, frames=frames, distances=distances), indices


def get_manual_dataset_path(dataset: str) -> Path:
    """Get the location of a manually downloaded set.

    Args:
        dataset: A key of `MANUAL_DOWNLOADS`.

    Returns:
        Its directory or file, which need not exist.
    """
    relative_path, _ = MANUAL_DOWNLOADS[dataset]
    return datasets.get_data_root() / relative_path


def get_checkpoint_path(method: str) -> Path:
    """Get the location of one of the DFV authors' checkpoints.

    Args:
        method: "fv" or "dfv".

    Returns:
        The file's path, which need not exist.
    """
    return datasets.get_data_root() / "dfv-checkpoints" / f"{method.upper()}.tar"


def list_available_manual_datasets() -> tuple[str, ...]:
    """List those of the DFV paper's two sets that the user has downloaded.

    Returns:
        The keys of `MANUAL_DOWNLOADS` whose path exists.
    """
    return tuple(name for name in MANUAL_DOWNLOADS if get_manual_dataset_path(name).exists())


def compute_checksum(dataset: str) -> str:
    """Identify the contents of a set, for cache keys.

    Args:
        dataset: A key of `LOADERS`, or any set of `datasets`.

    Returns:
        A digest; for a rendered set, a string that ends in its version number. A manually
        downloaded set has gigabytes, so only its files' names and sizes are hashed.

    Raises:
        InputError: If `dataset` is unknown.
        FileNotFoundError: If a manually downloaded set is missing.
    """
    if dataset == FOD500_MAPS:
        return f"{datasets.compute_checksum('fod500-depth')} 1"
    if dataset in ("traced", "layered"):
        return f"{dataset} 1"
    if dataset not in MANUAL_DOWNLOADS:
        return datasets.compute_checksum(dataset)
    path = get_manual_dataset_path(dataset)
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    names_and_sizes = [(file.name, file.stat().st_size) for file in files]
    return compute_digest(str(names_and_sizes).encode())


@cache
def list_fod500_files(directory: Path) -> dict[str, list[Path]]:
    """Group FoD500's files by scene.

    Args:
        directory: The unpacked `fs_6` directory.

    Returns:
        For each six-digit scene name, the paths of its five frames and then of its depth map.

    Raises:
        InputError: If a scene has missing or surplus files.
    """
    frame_paths = sorted(directory.glob("[0-9]*All.tif"))
    depth_paths = sorted(directory.glob("[0-9]*Dpt.exr"))
    paths_by_scene: dict[str, list[Path]] = {}
    for path in frame_paths + depth_paths:
        paths_by_scene.setdefault(path.name[:6], []).append(path)
    expected_suffixes = [".tif"] * len(FOD500_FOCUS_DISTANCES) + [".exr"]
    for name, paths in paths_by_scene.items():
        if [path.suffix for path in paths] != expected_suffixes:
            raise InputError(f"{directory}: scene {name} needs five *All.tif and one *Dpt.exr")
    return paths_by_scene


def load_fod500(name: str) -> DepthStack:
    """Load a scene of FoD500.

    Args:
        name: The six-digit scene name, such as "000400".

    Returns:
        Five frames, with distances and truth in metres.

    Raises:
        InputError: If a scene of the set is incomplete, or a file is unreadable.
    """
    from mfif_stack.io.reading import read_image  # deferred: training needs no format libraries

    *frame_paths, depth_path = list_fod500_files(get_manual_dataset_path("fod500"))[name]
    frames = [read_image(path)[..., :3] for path in frame_paths]
    depth_channels = np.atleast_3d(read_image(depth_path))
    truth = depth_channels[..., 0].astype(np.float32)
    credit = f"FoD500 {name} (Maximov, Galim and Leal-Taixe, CVPR 2020)"
    return DepthStack(frames, FOD500_FOCUS_DISTANCES, truth, credit)


def load_ddff12(name: str) -> DepthStack:
    """Load a stack of DDFF-12.

    Args:
        name: The HDF5 split and the index in it, such as "val-001".

    Returns:
        Ten frames, with distances and truth as disparities.
    """
    import h5py

    split, index = name.split("-")
    with h5py.File(get_manual_dataset_path("ddff12")) as file:
        frames = file[f"stack_{split}"][int(index)].astype(np.uint8)
        truth = file[f"disp_{split}"][int(index)].astype(np.float32)
    credit = f"DDFF-12 {name} (Hazirbas et al., ACCV 2018)"
    return DepthStack(list(frames), DDFF12_DISPARITIES, truth, credit)


def load_traced(name: str) -> DepthStack:
    """Load a ray-traced scene, and trace it first if it is neither committed nor cached.

    Args:
        name: The scene's seed, such as "002".

    Returns:
        Five frames, with distances and truth in metres.
    """
    directory = tracing.ensure_scene_directory(int(name))
    frames = [datasets.decode_image(path) for path in sorted(directory.glob("frames/*.png"))]
    depth_map = datasets.decode_image(directory / "depth.png", cv2.IMREAD_UNCHANGED)
    truth = depth_map / tracing.DEPTH_UNITS_PER_METER
    credit = f"Ray-traced scene {name}, textured with scikit-image's photographs"
    return DepthStack(frames, FOD500_FOCUS_DISTANCES, truth, credit)


def load_fod500_maps(name: str) -> DepthStack:
    """Load frames that are rendered over the true depth of a FoD500 test scene, and cache them.

    Args:
        name: The scene number, from "400" to "499".

    Returns:
        Five frames, with distances and truth in metres.

    Raises:
        InputError: If the depth map is missing or modified.
    """
    depth_map = datasets.decode_image(f"fod500-depth/{name}_gt.png", cv2.IMREAD_UNCHANGED)
    truth = depth_map / tracing.DEPTH_UNITS_PER_METER
    path = FOD500_MAPS_CACHE / f"{name}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
            np.save(file, depth_map_stack.render_frames(int(name), truth))
    credit = (
        f"The depth of FoD500 {name} (Maximov, Galim and Leal-Taixe, CVPR 2020), "
        "textured with scikit-image's photographs"
    )
    return DepthStack(list(np.load(path)), FOD500_FOCUS_DISTANCES, truth, credit)


def load_layered(name: str) -> DepthStack:
    """Render a scene with the training renderer, from photographs that no training used.

    Args:
        name: The scene's seed, such as "002".

    Returns:
        `LAYERED_FRAME_COUNT` frames without distances, and the truth in frame numbers.
    """
    rng = np.random.default_rng([int(name), 7])
    photos = builtin.load_training_photos()
    scene = depth_synthesis.render_depth_scene(rng, photos, 192, LAYERED_FRAME_COUNT)
    frame_numbers = np.arange(1, LAYERED_FRAME_COUNT + 1)
    truth = np.interp(scene.depth, scene.focuses, frame_numbers)
    return DepthStack(list(scene.frames), None, truth, f"A {builtin.CREDIT}")


def load_hci(name: str) -> DepthStack:
    """Load a scene of HCI.

    Args:
        name: The scene's name, such as "Boxes".

    Returns:
        Its frames without distances, and the truth in frame numbers.

    Raises:
        InputError: If the scene is unknown, or a file is missing or modified.
    """
    from scipy.io import loadmat

    example = datasets.example("hci", name)
    truth_path = datasets.get_verified_path(f"hci/{name}/{name}D.mat")
    truth = loadmat(truth_path)[f"{name}D"]
    return DepthStack(example.frames, None, truth, example.credit)


#: For each set with true depth, the function that loads a stack by its name.
LOADERS: dict[str, Callable[[str], DepthStack]] = {
    "fod500": load_fod500,
    FOD500_MAPS: load_fod500_maps,
    "ddff12": load_ddff12,
    "traced": load_traced,
    "layered": load_layered,
    "hci": load_hci,
}


def list_stack_names(dataset: str, split: str = "test") -> Sequence[str]:
    """List the stacks of a set.

    Args:
        dataset: A key of `LOADERS`.
        split: "train" or "test". It applies to "fod500" and "ddff12"; the others are test sets.

    Returns:
        The names that the set's loader accepts.

    Raises:
        InputError: If a scene of FoD500 is incomplete.
    """
    if dataset == "fod500":
        paths_by_scene = list_fod500_files(get_manual_dataset_path(dataset))
        return [name for name in paths_by_scene if int(name) in FOD500_SPLITS[split]]
    if dataset == "ddff12":
        import h5py

        hdf5_split = DDFF12_SPLITS[split]
        with h5py.File(get_manual_dataset_path(dataset)) as file:
            stack_count = len(file[f"stack_{hdf5_split}"])
        return [f"{hdf5_split}-{index:03d}" for index in range(stack_count)]
    if dataset == FOD500_MAPS:
        return [str(scene_number) for scene_number in FOD500_SPLITS["test"]]
    if dataset == "hci":
        return list(datasets.list_stacks(dataset))
    seeds = tracing.TEST_SEEDS if dataset == "traced" else range(LAYERED_SCENE_COUNT)
    return [f"{seed:03d}" for seed in seeds]


def _read_focus_distances(dataset: str, name: str) -> NDArray | None:
    """Return the recorded focus distances of a downloaded stack without true depth, if any."""
    if name == "balls":
        return np.loadtxt(datasets.get_verified_path("mobile-depth/balls/focus_distance.txt"))
    if name == "phone-12mp":  # each file's name ends in its distance
        stems = [Path(file).stem for file in datasets.list_stacks(dataset)[name]]
        return np.array([float(stem.rpartition("_")[2]) for stem in stems])
    return None


def load_stack_with_fallback(dataset: str, name: str) -> DepthStack:
    """Load a stack for a figure, or render a built-in scene if `make data` has not fetched it.

    Args:
        dataset: A key of `LOADERS` or of `datasets.STACK_SETS`.
        name: The stack's name.

    Returns:
        The stack. A built-in substitute has neither distances nor truth.

    Raises:
        InputError: If the set or the stack is unknown, or a file is modified.
    """
    is_missing = dataset in datasets.STACK_SETS and not datasets.is_available(dataset)
    if dataset in LOADERS and not is_missing:
        return LOADERS[dataset](name)
    example = datasets.example(dataset, name)
    distances = None if is_missing else _read_focus_distances(dataset, name)
    return DepthStack(example.frames, distances, None, example.credit)
