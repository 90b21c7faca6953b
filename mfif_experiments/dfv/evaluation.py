"""Run and score the depth methods, on the poster's datasets and on their substitutes.

A dataset's name may end in a frame count, as in "hci-5". That many evenly spaced frames are used.

A function that reads results computes the missing ones first. It raises `MissingResultError` if
the run may only read shipped results, and `JobsFailedError` if a computation fails.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mfif_core import Depth, depth_from_focus, depth_scores
from mfif_experiments.data import datasets, depth_sets
from mfif_experiments.data.depth_sets import FOD500_MAPS, DepthStack
from mfif_experiments.dfv import published_results
from mfif_experiments.render import tracing
from mfif_experiments.render.depth_synthesis import FOD500_FOCUS_DISTANCES
from mfif_experiments.results import costs
from mfif_experiments.results.rows import Row, train_rows
from mfif_experiments.results.run import Run
from mfif_experiments.results.scoring import Scoring
from mfif_stack.plan import Plan

#: The label of our own design, which `method="bandnet"` runs.
BANDNET = "BandNet"
#: The name of the control that predicts each scene's true mean depth, the best constant for MSE.
CONSTANT = "constant depth"
#: The percentages of pixels, most uncertain first, that a sparsification curve drops.
DROPPED_PERCENTS = range(0, 100, 10)
#: The titles of the poster's datasets, by name.
DATASET_TITLES = {"fod500": "FoD500", "ddff12": "DDFF-12"}
#: The dataset, with its frame count, on which each of the poster's tables is scored.
PROTOCOLS = {"fod500": "fod500", "ddff12": "ddff12-5"}
#: The number of frames per stack in the poster's experiments.
POSTER_FRAME_COUNT = 5

#: The resolution of the 16-bit depth files from which the poster's FoD500 scores are computed.
_FOD500_UNITS_PER_METER = 10_000.0
#: Added before truncation, in those units, so that a rounding error cannot cost a whole unit.
_QUANTIZATION_EPSILON = 1e-3
#: The datasets that replace downloaded ones in a smoke run.
_SMOKE_SUBSTITUTES = {"hci": "layered", FOD500_MAPS: "traced"}
#: The number of stacks per dataset in a smoke run.
_SMOKE_STACK_COUNT = 2


def build_method_rows(run: Run) -> dict[str, Row]:
    """Build the rows of the compared methods.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        The poster's six methods in its order, then `BANDNET`, by label.
    """
    labels = published_results.METHOD_LABELS | {"bandnet": BANDNET}
    return {label: Row.named(run, name) for name, label in labels.items()}


def build_poster_rows(run: Run) -> dict[str, Row]:
    """Build the rows of the poster's network, without the differentiation and with it.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        The rows "FV" and "DFV", in that order.
    """
    rows = build_method_rows(run)
    return {label: rows[label] for label in ("FV", "DFV")}


def build_bandnet_rows(run: Run) -> dict[str, Row]:
    """Build the rows of a briefly trained BandNet, without the differentiation and with it.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        The two rows by label, in that order.
    """
    return {
        f"short {BANDNET}, no difference": Row.named(run, "bandnet-short-no-difference"),
        f"short {BANDNET}": Row.named(run, "bandnet-short"),
    }


def list_stacks(run: Run, dataset: str) -> Sequence[str]:
    """List the stacks on which a dataset is scored.

    Args:
        run: Selects the scale.
        dataset: A dataset's name, with or without a frame count.

    Returns:
        The stacks' names.
    """
    names = depth_sets.list_stack_names(_resolve_dataset(run, dataset))
    return names[:_SMOKE_STACK_COUNT] if run.scale == "smoke" else names


def trace_scenes(run: Run) -> None:
    """Ray-trace the missing test scenes, unless the run can use the shipped scores.

    Args:
        run: Selects the scale, seed, device and result store.
    """
    if not run.store.includes_shipped:
        for name in list_stacks(run, "traced"):
            tracing.ensure_scene_directory(int(name))


def estimate_depth(
    run: Run, row: Row, stack: DepthStack, frame_count: int = 0, **options: Any
) -> Depth:
    """Run one row on a stack.

    Args:
        run: Selects the scale, seed, device and result store.
        row: The method and its weights.
        stack: The frames and their focus distances. `CONSTANT` also needs its ground truth.
        frame_count: The number of evenly spaced frames to use, or 0 for all.
        **options: Arguments of `depth_from_focus` that override the row's.

    Returns:
        The depth in the unit of the stack's distances. If it has none, the unit is the zero-based
        frame index in the whole stack.
    """
    distances = stack.distances
    if frame_count and frame_count < len(stack.frames):
        stack, frame_indices = stack.subsample_frames(frame_count)
        distances = frame_indices if distances is None else stack.distances
    if row.method == CONSTANT:
        return _estimate_constant_depth(stack)

    if distances is FOD500_FOCUS_DISTANCES:  # The camera is known, so no method has to infer it.
        options = {"distance_type": "lens"} | options
    options = row.build_options(run) | options
    # `depth_from_focus` sorts the frames by increasing value. The authors' weights expect them from
    # near to far, which is by decreasing disparity, so the disparities are negated.
    if row.weights_path and distances is not None and distances[0] > distances[-1]:
        negated = depth_from_focus(stack.frames, -distances, **options)
        return replace(negated, depth=-negated.depth)
    return depth_from_focus(stack.frames, distances, **options)


def estimate_with_all_methods(run: Run, stack: DepthStack) -> dict[str, Depth]:
    """Run every method of `build_method_rows` on `POSTER_FRAME_COUNT` frames of a stack.

    Args:
        run: Selects the scale, seed, device and result store.
        stack: The frames and their focus distances.

    Returns:
        The estimates, by a label that marks the reduced-width models.
    """
    rows = build_method_rows(run)
    train_rows(run, rows)
    display_labels = costs.build_narrow_labels(rows)
    return {
        display_labels[label]: estimate_depth(run, row, stack, POSTER_FRAME_COUNT)
        for label, row in rows.items()
    }


def quantize_as_fod500(depth_meters: NDArray) -> NDArray:
    """Apply the truncation and clipping with which the poster scores FoD500.

    Args:
        depth_meters: Depths of any shape.

    Returns:
        The depths truncated to 0.1 mm, and clipped to between 0 and the last focus distance.
    """
    units = np.floor(depth_meters * _FOD500_UNITS_PER_METER + _QUANTIZATION_EPSILON)
    quantized = units / _FOD500_UNITS_PER_METER
    return quantized.clip(0, FOD500_FOCUS_DISTANCES[-1])


def score_stack(run: Run, row: Row, dataset: str, name: str) -> dict[str, Any]:
    """Estimate the depth of one stack and score it, on the pixels whose true depth is positive.

    Args:
        run: Selects the scale, seed, device and result store.
        row: The method and its weights.
        dataset: A dataset's name, with or without a frame count.
        name: The stack's name.

    Returns:
        The scores by column: those of `depth_scores`, Pearson's "correlation", and "fitted RMS",
        the residual of the best linear fit. A method with an uncertainty adds the MSE after the top
        N % of the pixels are dropped by `uncertainty` ("kept N"), by `spread` ("spread N") and by
        the true error ("ideal N").
    """
    stack = depth_sets.LOADERS[_resolve_dataset(run, dataset)](name)
    _, _, frame_count_text = dataset.partition("-")
    estimate = estimate_depth(run, row, stack, int(frame_count_text or 0))
    assert stack.truth is not None
    truth = stack.truth
    depth = estimate.depth + get_truth_offset(stack)
    if dataset in ("fod500", FOD500_MAPS, "traced"):
        depth = quantize_as_fod500(depth)
        truth = quantize_as_fod500(truth)
    scores = depth_scores(depth, truth, estimate.spread)

    valid_mask = truth > 0
    depth = depth[valid_mask]
    truth = truth[valid_mask]
    correlation = np.corrcoef(depth, truth)[0, 1] if np.ptp(depth) * np.ptp(truth) else 0.0
    scores["correlation"] = correlation
    scores["fitted RMS"] = truth.std() * (1 - correlation**2) ** 0.5

    if estimate.uncertainty is not None and estimate.spread is not None:
        squared_errors = (depth - truth) ** 2
        rankings = {
            "kept": estimate.uncertainty[valid_mask],
            "spread": estimate.spread[valid_mask],
            "ideal": squared_errors,
        }
        for prefix, ranking in rankings.items():
            curve = _compute_sparsification_curve(squared_errors, ranking)
            scores |= {f"{prefix} {percent}": mse for percent, mse in curve.items()}
    return scores


def get_truth_offset(stack: DepthStack) -> int:
    """Return the offset of a stack's ground truth from the scale of `estimate_depth`.

    Args:
        stack: A stack with ground truth.

    Returns:
        1 if the stack has no distances, because its truth then numbers the frames from 1; else 0.
    """
    return 1 if stack.distances is None else 0


def get_tolerance(row: Row, column: str) -> float:
    """Return the tolerance of a score that amplifies rounding errors.

    Each value is about five times the largest difference measured between CPUs. VDFF iterates 400
    times in float32 on a non-convex energy. Its scores differed by up to 1.5e-4, and its deltas,
    which count pixels under a threshold, by 3.3e-3. A sparsification column can exchange one pixel
    for another of equal uncertainty, which matters more the fewer pixels are left: with 90 %
    dropped it differed by 3.8e-3.

    Args:
        row: The method and its weights.
        column: A key of `score_stack`'s result.

    Returns:
        The relative and absolute tolerance, or 0 if the default applies.
    """
    if row.method == "vdff":
        return 1.5e-2 if column.startswith("delta") else 1e-3
    ranking, _, dropped_percent = column.partition(" ")
    if ranking in ("kept", "spread") and dropped_percent != "0":
        return 0.2 / (100 - int(dropped_percent))
    return 0.0


def _resolve_dataset(run: Run, dataset: str) -> str:
    """Return the name of the dataset that the run loads, without a frame count."""
    name, _, _ = dataset.partition("-")
    if run.scale == "smoke":
        return _SMOKE_SUBSTITUTES.get(name, name)
    return name


def _estimate_constant_depth(stack: DepthStack) -> Depth:
    """Return the stack's true mean depth at every pixel."""
    assert stack.truth is not None
    mean_depth = stack.truth[stack.truth > 0].mean() - get_truth_offset(stack)
    known_mask = np.ones(stack.truth.shape, bool)
    frame_order = tuple(range(len(stack.frames)))
    return Depth(
        depth=known_mask * mean_depth,
        uncertainty=None,
        spread=None,
        lens=False,
        reference=0,
        known=known_mask,
        unit="",
        plan=Plan(frame_order, 0),
    )


def _compute_sparsification_curve(errors: NDArray, ranking: NDArray) -> dict[int, float]:
    """Return the mean of `errors` after dropping each top percentage of `ranking`; both are 1-D."""
    sorted_errors = errors[np.argsort(ranking, kind="stable")]
    curve = {}
    for percent in DROPPED_PERCENTS:
        kept_count = sorted_errors.size * (100 - percent) // 100
        curve[percent] = float(sorted_errors[:kept_count].mean())
    return curve


def _compute_data_checksum(run: Run, dataset: str) -> str:
    """Identify a dataset's contents, for a cache key."""
    return depth_sets.compute_checksum(_resolve_dataset(run, dataset))


def _is_available(run: Run, dataset: str) -> bool:
    """Test whether a dataset's first stack can be loaded without a download."""
    name = _resolve_dataset(run, dataset)
    if name in depth_sets.MANUAL_DOWNLOADS:
        return name in depth_sets.list_available_manual_datasets()
    if name == FOD500_MAPS:
        return datasets.is_available("fod500-depth")
    return name not in datasets.STACK_SETS or datasets.is_available(name)


SCORING = Scoring(
    list_stacks=list_stacks,
    score_stack=score_stack,
    get_data_checksum=_compute_data_checksum,
    is_available=_is_available,
    fallback_dataset="traced",
    get_tolerance=get_tolerance,
)
get_scores = SCORING.get_scores
get_mean_scores = SCORING.get_mean_scores
get_scores_by_seed = SCORING.get_scores_by_seed
verify_scores = SCORING.verify_scores
