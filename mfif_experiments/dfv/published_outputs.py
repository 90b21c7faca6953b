"""Compare our depth maps with those that the DFV authors published for two Mobile Depth scenes.

A function that reads results computes the missing ones first. It raises `MissingResultError` if
the run may only read shipped results, and `JobsFailedError` if a computation fails.
"""

from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import spatial, stats

from mfif_core import depth_from_focus
from mfif_core.depth.preview import apply_colormap
from mfif_experiments.data import datasets, depth_sets
from mfif_experiments.dfv import evaluation
from mfif_experiments.dfv.evaluation import POSTER_FRAME_COUNT
from mfif_experiments.display import plots, show
from mfif_experiments.results import costs
from mfif_experiments.results.rows import Row, train_rows
from mfif_experiments.results.run import Run
from mfif_experiments.results.tables import load_or_compute_table

#: The name of each scene's stack, by its name among the authors' outputs.
SCENES = {"keyboard": "keyboard-aligned", "balls": "balls"}
#: The downloads that hold the authors' depth maps and the stacks.
DATASETS = ("dfv-by-authors", "mobile-depth")
#: The label of the control, which predicts that depth increases toward the top of the image.
CONTROL = "control: height in the image"


def build_rows(run: Run) -> dict[str, Row]:
    """Build the rows that are compared with the authors' depth maps.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        Our DFV, BandNet and RDF, by label.
    """
    rows = evaluation.build_method_rows(run)
    return {label: rows[label] for label in ("DFV", evaluation.BANDNET, "RDF")}


def invert_colormap(image: NDArray) -> NDArray:
    """Recover the values of a map from its image in the viridis color map.

    Args:
        image: uint8 RGB of shape (H, W, 3).

    Returns:
        Integers of shape (H, W), from 0 (violet) to 255 (yellow).
    """
    levels = np.arange(256).reshape(1, -1)
    palette = apply_colormap(levels)[0]
    _, palette_indices = spatial.KDTree(palette).query(image)
    return palette_indices


def load_scene(run: Run, scene: str) -> tuple[list[NDArray], NDArray]:
    """Load the frames that the authors gave to DFV, and the depth map that they published.

    A smoke run has no downloads, so it uses a ray-traced scene and an image of its ground truth.

    Args:
        run: Selects the scale.
        scene: A key of `SCENES`.

    Returns:
        Five evenly spaced frames from near to far, resized to the depth map's (H, W), and the depth
        map as integers from 0 (nearest) to 255.

    Raises:
        InputError: The authors' image has not been downloaded.
    """
    if run.scale == "smoke":
        stack = depth_sets.load_traced(f"{list(SCENES).index(scene):03d}")
        assert stack.truth is not None
        image = plots.colorize_depth_map(stack.truth, stack.truth.min(), stack.truth.max())
        frames = stack.frames
    else:
        image = datasets.decode_image(f"dfv-by-authors/{scene}_pred_viz_diff1.png")
        stack = depth_sets.load_stack_with_fallback("mobile-depth", SCENES[scene])
        stack, _ = stack.subsample_frames(POSTER_FRAME_COUNT)
        frames = stack.frames[::-1]
    height, width = image.shape[:2]
    frames = [cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA) for frame in frames]
    return frames, invert_colormap(image)


def estimate_depth(run: Run, row: Row, frames: list[NDArray]) -> NDArray:
    """Run a row as the authors ran DFV: on aligned frames, with evenly spaced focus values.

    Args:
        run: Selects the scale, seed, device and result store.
        row: The method and its weights.
        frames: The frames of `load_scene`.

    Returns:
        A map of the frames' size, in frame indices from 0 (nearest) to 4.
    """
    options: dict[str, Any] = row.build_options(run) | {"align": True}
    return depth_from_focus(frames, np.arange(len(frames)), **options).depth


def build_table(run: Run) -> pd.DataFrame:
    """Tabulate Spearman's rank correlation of each row's depth map with the authors'.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        One column per scene, and one row per method and for `CONTROL`. A smoke run scores the
        substitutes of `load_scene`.
    """
    rows = build_rows(run)

    def correlate_scenes() -> pd.DataFrame:
        """Compute the table."""
        train_rows(run, rows)
        return pd.DataFrame({scene: _correlate_scene(run, rows, scene) for scene in SCENES})

    dataset_names = ("traced",) if run.scale == "smoke" else DATASETS
    key = {
        "rows": {label: row.build_key(run) for label, row in rows.items()},
        "data": {name: depth_sets.compute_checksum(name) for name in dataset_names},
    }
    return load_or_compute_table(run, "published-depth", key, correlate_scenes)


def show_maps(run: Run) -> None:
    """Show the authors' depth maps beside ours, each scaled to its own range.

    If `DATASETS` are needed and have not been downloaded, this only prints a notice.

    Args:
        run: Selects the scale, seed, device and result store.
    """
    if run.scale == "smoke":
        reference_label = "ray-traced substitute"
        credit = "A smoke run replaces the authors' depth maps by those of ray-traced scenes."
    elif all(map(datasets.is_available, DATASETS)):
        reference_label = "the authors' DFV"
        source = datasets.SOURCES["dfv-by-authors"]
        credit = f"{source.title} ({source.citation})"
    else:
        print("The authors' depth maps are shown here after `make data`.")
        return
    rows = build_rows(run)
    labels = costs.build_narrow_labels(rows)
    panels = {}
    for scene in SCENES:
        frames, published = load_scene(run, scene)
        panels[f"{scene}: {reference_label}"] = apply_colormap(published)
        for label, row in rows.items():
            depth = estimate_depth(run, row, frames)
            colors = plots.colorize_depth_map(depth, depth.min(), depth.max())
            panels[f"{scene}: our {labels[label]}"] = colors
    show.gallery(panels)
    show.color_bar("near", "far")
    print(credit)


def _correlate_scene(run: Run, rows: dict[str, Row], scene: str) -> dict[str, float]:
    """Return the rank correlation of each row and of the control with the authors' map."""
    frames, published = load_scene(run, scene)
    depth_maps = {label: estimate_depth(run, row, frames) for label, row in rows.items()}
    coordinates: NDArray = np.indices(published.shape)
    depth_maps[CONTROL] = -coordinates[0]
    return {
        label: stats.spearmanr(depth.ravel(), published.ravel()).statistic
        for label, depth in depth_maps.items()
    }
