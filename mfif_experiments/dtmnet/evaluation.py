"""Run and score the fusion methods.

A function that reads results computes the missing ones first. It raises `MissingResultError` if
the run may only read shipped results, and `JobsFailedError` if a computation fails.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mfif_core import compare, fuse
from mfif_core.fusion import BASELINES, dtmnet
from mfif_core.metrics.truth import psnr
from mfif_core.networks import storage
from mfif_core.networks.dtmnet import DTMNet
from mfif_experiments.dtmnet import controls, stacks
from mfif_experiments.dtmnet.published_results import METHOD_LABELS
from mfif_experiments.results import costs
from mfif_experiments.results.rows import Row, train_rows
from mfif_experiments.results.run import Run
from mfif_experiments.results.scoring import Scoring

#: The name of the pseudo-method that returns a synthetic scene's all-in-focus image.
GROUND_TRUTH = "the true picture"
#: The label of DTMStack with its default options, which repaint.
REPAINTED = METHOD_LABELS["dtmstack"]
#: The label of DTMStack with `exact=True`, which only copies pixels.
EXACT = "DTMStack (exact)"
#: The controls that Table 2 lists, by label.
CONTROL_ROWS = {name: Row(name) for name in controls.METHODS if name != controls.SHARPENED}

#: The fusion metrics are defined for this number of sources only.
_PAIR_FRAME_COUNT = 2


def build_method_rows(run: Run) -> dict[str, Row]:
    """Build the rows of the compared methods.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        The paper's ten methods in its order, then `EXACT`, by label.
    """
    rows = {METHOD_LABELS[name]: Row.named(run, name) for name in (*BASELINES, "dtmnet")}
    rows[EXACT] = Row.named(run, "dtmstack")
    return rows


def build_rows_with_repainting(run: Run) -> dict[str, Row]:
    """Build the rows of the compared methods, including DTMStack with its default options.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        The rows of `build_method_rows`, then `REPAINTED`.
    """
    rows = build_method_rows(run)
    rows[REPAINTED] = replace(rows[EXACT], repaint=True)
    return rows


def fuse_frames(run: Run, row: Row, frames: Sequence[NDArray]) -> NDArray:
    """Fuse a stack as in the paper's tables, without alignment.

    Args:
        run: Selects the scale, seed, device and result store.
        row: The method and its weights.
        frames: uint8 images of equal shape. There must be two if `use_crf` or `both_orders` is off.

    Returns:
        The fused image, with the shape and dtype of a frame.
    """
    if row.method in controls.METHODS:
        return controls.METHODS[row.method](frames)
    if row.use_crf and row.both_orders:
        return fuse(frames, **row.build_options(run)).image

    # `fuse` has no options for these variants of DTMNet.
    a, b = frames
    network = storage.load_shared_network(DTMNet, row.ensure_weights(run), run.device)
    focus_scores = dtmnet.compute_focus_scores(a, b, network, both_orders=row.both_orders)
    if row.use_crf:
        decision_map = dtmnet.compute_final_decision_map(focus_scores, a, b)
    else:
        decision_map = dtmnet.compute_initial_decision_map(focus_scores)
    return dtmnet.combine_sources(decision_map, a, b)


def fuse_with_all_methods(run: Run, frames: Sequence[NDArray]) -> dict[str, NDArray]:
    """Fuse a stack with every method of `build_method_rows`.

    Args:
        run: Selects the scale, seed, device and result store.
        frames: uint8 images of equal shape.

    Returns:
        The fused images, by a title that marks the networks that differ from the published ones.
    """
    rows = build_method_rows(run)
    train_rows(run, rows)
    marked_labels = costs.build_narrow_labels(rows)
    images = {}
    for label, row in rows.items():
        title = f"{label} (stand-in)" if row.method == "pcnn" else marked_labels[label]
        images[title] = fuse_frames(run, row, frames)
    return images


def score_stack(run: Run, row: Row, dataset: str, name: str) -> dict[str, Any]:
    """Fuse one stack and score the result.

    Args:
        run: Selects the scale, seed, device and result store.
        row: The method and its weights.
        dataset: A dataset's name, or a directory of pairs.
        name: The stack's name.

    Returns:
        The scores by column: the fusion metrics for a pair; "PSNR" and "wires" (the PSNR on thin
        structures) in dB for a synthetic scene; and "mixed", the fraction of pixels that equal no
        frame.
    """
    frames, scene = stacks.load_stack(run, dataset, name)
    if scene is not None and row.method == GROUND_TRUTH:
        image = scene.sharp
    else:
        image = fuse_frames(run, row, frames)

    scores: dict[str, Any] = {}
    if len(frames) == _PAIR_FRAME_COUNT:
        score_names = "all" if dataset == stacks.ALL_METRICS_DATASET else None
        comparison = compare({name: frames}, methods={"": lambda a, b: image}, scores=score_names)
        scores |= comparison.means[""]
    if scene is not None:
        scores["PSNR"] = psnr(image, scene.sharp)
        scores["wires"] = psnr(image, scene.sharp, scene.wire_mask)
    difference_masks = [np.atleast_3d(image != frame).any(2) for frame in frames]
    scores["mixed"] = np.all(difference_masks, 0).mean()
    return scores


SCORING = Scoring(
    list_stacks=stacks.list_stacks,
    score_stack=score_stack,
    get_data_checksum=stacks.compute_data_checksum,
    is_available=stacks.is_available,
    fallback_dataset="two-frames",
)
get_scores = SCORING.get_scores
get_mean_scores = SCORING.get_mean_scores
get_scores_by_seed = SCORING.get_scores_by_seed
get_scores_by_seed_and_stack = SCORING.get_scores_by_seed_and_stack
verify_scores = SCORING.verify_scores
