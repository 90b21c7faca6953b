"""List, load and identify the stacks on which fusion is scored.

A dataset is a public set such as "lytro", a key of `SYNTHETIC_DATASETS`, or a directory of pairs.
A smoke run replaces every stack of a public or synthetic set with a small synthetic scene.
"""

from functools import cache
from itertools import chain
from pathlib import Path

from numpy.typing import NDArray

from mfif_core.comparison.pairs import Pairs, find_pairs
from mfif_experiments.data import datasets
from mfif_experiments.data.checksums import compute_digest
from mfif_experiments.render import builtin
from mfif_experiments.results.run import Run
from mfif_stack.io.reading import read_image

#: The synthetic dataset on which every metric is computed, to compare the metrics with PSNR.
ALL_METRICS_DATASET = "all-scores"
#: Each synthetic dataset's (scene count, frame count, (width, height)). The `repr` of these tuples
#: is part of the cache keys.
SYNTHETIC_DATASETS = {
    "two-frames": (6, 2, (384, 384)),
    "five-frames": (3, 5, (320, 240)),
    ALL_METRICS_DATASET: (10, 2, (256, 256)),
}
#: A synthetic scene's seed is this plus its number.
SYNTHETIC_BASE_SEED = 1000

#: The number of stacks per dataset in a smoke run.
_SMOKE_STACK_COUNT = 3
#: The width and height of a scene in a smoke run, in pixels.
_SMOKE_SIZE = (96, 96)


def find_custom_pairs(dataset: str) -> Pairs:
    """Find the source pairs in a user's directory.

    Args:
        dataset: A dataset's name, or a directory.

    Returns:
        The paths of each pair, by name. It is empty for a public or synthetic dataset.

    Raises:
        InputError: `dataset` is neither a known name nor a directory of pairs.
    """
    if dataset in SYNTHETIC_DATASETS or dataset in datasets.STACK_SETS:
        return {}
    return find_pairs([Path(dataset)])[0]


def list_stacks(run: Run, dataset: str) -> list[str]:
    """List the stacks of a dataset.

    Args:
        run: Selects the scale.
        dataset: A dataset's name, or a directory of pairs.

    Returns:
        The stacks' names, such as "01".

    Raises:
        InputError: As for `find_custom_pairs`.
    """
    custom_pairs = find_custom_pairs(dataset)
    if custom_pairs:
        return list(custom_pairs)
    if dataset in SYNTHETIC_DATASETS:
        scene_count, _, _ = SYNTHETIC_DATASETS[dataset]
        names = [f"{number:02}" for number in range(1, scene_count + 1)]
    else:
        names = [name.zfill(2) for name in datasets.list_stacks(dataset)]
    return names[:_SMOKE_STACK_COUNT] if run.scale == "smoke" else names


def load_stack(run: Run, dataset: str, name: str) -> tuple[list[NDArray], builtin.Scene | None]:
    """Read or render one stack.

    Args:
        run: Selects the scale.
        dataset: A dataset's name, or a directory of pairs.
        name: The stack's name, from `list_stacks`.

    Returns:
        The frames, and the scene with the ground truth if the stack is synthetic, or else None.

    Raises:
        InputError: A file is missing or unreadable.
    """
    custom_pairs = find_custom_pairs(dataset)
    if custom_pairs:
        return [read_image(path) for path in custom_pairs[name]], None
    if not _is_synthetic(run, dataset):
        return datasets.load_stack(dataset, name), None
    scene = _render_scene(dataset, name, is_smoke=run.scale == "smoke")
    return scene.frames, scene


def compute_data_checksum(run: Run, dataset: str) -> str:
    """Identify a dataset's contents, for a cache key.

    Args:
        run: Selects the scale.
        dataset: A dataset's name, or a directory of pairs.

    Returns:
        A digest of the files, or the parameters of the synthetic scenes.

    Raises:
        InputError: As for `find_custom_pairs`.
    """
    custom_pairs = find_custom_pairs(dataset)
    if custom_pairs:
        paths = chain.from_iterable(custom_pairs.values())
        file_digests = "".join(compute_digest(path.read_bytes()) for path in paths)
        return compute_digest(file_digests.encode())
    if _is_synthetic(run, dataset):
        return f"built-in {SYNTHETIC_BASE_SEED} {SYNTHETIC_DATASETS.get(dataset)}"
    return datasets.compute_checksum(dataset)


def is_available(run: Run, dataset: str) -> bool:
    """Test whether a dataset can be loaded without a download.

    Args:
        run: Selects the scale.
        dataset: A dataset's name, or a directory of pairs.

    Returns:
        False only if the run needs a public dataset that has not been downloaded.
    """
    if run.scale == "smoke" or dataset not in datasets.STACK_SETS:
        return True
    return datasets.is_available(dataset)


def _is_synthetic(run: Run, dataset: str) -> bool:
    """Test whether the run renders the stacks of a named dataset."""
    return run.scale == "smoke" or dataset in SYNTHETIC_DATASETS


@cache
def _render_scene(dataset: str, name: str, *, is_smoke: bool) -> builtin.Scene:
    """Render a synthetic scene. The substitute for a public dataset has two frames."""
    _, frame_count, size = SYNTHETIC_DATASETS.get(dataset, SYNTHETIC_DATASETS["two-frames"])
    seed = SYNTHETIC_BASE_SEED + int(name)
    return builtin.scene(seed, frame_count, _SMOKE_SIZE if is_smoke else size)
