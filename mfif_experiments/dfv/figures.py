"""Redraw the DFV poster's figures from actual stacks and networks."""

from collections.abc import Mapping, Sequence

import cv2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import signal

from mfif_core import Depth
from mfif_core.depth import distances
from mfif_core.depth.baselines.vdff import compute_modified_laplacian
from mfif_core.depth.preview import apply_colormap
from mfif_core.depth.volume import FocalVolume
from mfif_core.networks import dfv
from mfif_experiments.data.depth_sets import DepthStack
from mfif_experiments.dfv.evaluation import get_truth_offset
from mfif_experiments.display import show
from mfif_experiments.display.diagrams import Box, draw_diagram
from mfif_experiments.display.plots import (
    ACCENT_COLOR,
    FIGURE_WIDTH_INCHES,
    colorize_depth_map,
    show_figure,
    use_book_style,
)
from mfif_stack import pixels

#: A pixel's (x, y).
Point = tuple[int, int]

#: The box filter that aggregates the illustrative focus and stereo volumes, in pixels.
_AGGREGATION_WINDOW = (7, 7)
#: The downsampling factor of the encoder's coarsest level. Inputs are padded to a multiple of it.
_ENCODER_STRIDE = 32
#: The least height and prominence of a focus curve's peak, as fractions of the curve's maximum.
#: Heuristic choices.
_MIN_PEAK_HEIGHT = 0.5
_MIN_PEAK_PROMINENCE = 0.1
#: The quantile of the uncertainty that is shown as white.
_WHITE_QUANTILE = 0.99


@use_book_style()
def plot_thin_lens(
    object_distances: Sequence[float] = (4.0, 2.2), focal_length: float = 1.0
) -> list[float]:
    """Plot the rays from two points through a thin lens, of which the first is in focus (Fig. 1).

    Args:
        object_distances: The two points' distances from the lens. Both must exceed `focal_length`.
        focal_length: The focal length, in the same unit. The aperture's radius is 1.

    Returns:
        The radius of each point's blur disc on the sensor, as drawn.
    """
    _, axes = plt.subplots(figsize=(FIGURE_WIDTH_INCHES, 2.6))
    image_distances = [1 / (1 / focal_length - 1 / distance) for distance in object_distances]
    sensor_x = image_distances[0]
    end_x = max(image_distances) + 0.1
    points = zip(object_distances, image_distances, ("C0", ACCENT_COLOR), strict=True)
    blur_radii = []
    for object_distance, image_distance, color in points:
        for rim_y in (-1, 1):
            end_y = rim_y * (1 - end_x / image_distance)
            axes.plot([-object_distance, 0, end_x], [0, rim_y, end_y], color=color, linewidth=1)
        blur_radius = abs(1 - sensor_x / image_distance)
        blur_radii.append(blur_radius)
        axes.plot([-object_distance], [0], "o", color=color, linewidth=5)
        axes.plot([sensor_x, sensor_x], [-blur_radius, blur_radius], color=color, linewidth=5)
    for x, label in ((0, "lens"), (sensor_x, "sensor")):
        axes.plot([x, x], [-1.1, 1.1], color="0.3", zorder=0)
        axes.text(x, 1.2, label, ha="center")
    for distance, label in zip(object_distances, ("in focus, at $l$", "at $z$"), strict=True):
        axes.text(-distance - 0.2, -0.27, label, ha="center")
    label_position = (sensor_x + 0.15, -0.9)
    axes.annotate("blur disc", (sensor_x, -0.25), label_position, arrowprops={"arrowstyle": "-"})
    axes.axis("off")
    show_figure("dfv-fig-1")
    return blur_radii


def compute_focus_volume(frames: Sequence[NDArray]) -> NDArray:
    """Compute a classical focus volume: the local mean of each frame's modified Laplacian.

    Args:
        frames: N uint8 frames of height H and width W.

    Returns:
        The focus measure, of shape (N, H, W). Larger is sharper.
    """
    levels = []
    for frame in frames:
        laplacian = compute_modified_laplacian(frame / np.float32(255))
        levels.append(cv2.blur(laplacian, _AGGREGATION_WINDOW))
    return np.stack(levels)


def compute_stereo_volume(left: NDArray, right: NDArray, disparity_count: int) -> NDArray:
    """Compute a stereo matching volume: the negated local mean of the absolute difference.

    Args:
        left: The left view of a rectified pair, of height H and width W.
        right: The right view, of the same shape.
        disparity_count: The number D of integer disparities to test, from 0.

    Returns:
        The similarity, of shape (D, H, W). Larger is a better match.
    """
    left_gray = pixels.to_grayscale(left)
    right_gray = pixels.to_grayscale(right)
    levels = []
    for disparity in range(disparity_count):
        shifted = np.roll(right_gray, disparity, 1)
        cost = cv2.blur(np.abs(left_gray - shifted), _AGGREGATION_WINDOW)
        levels.append(-cost)
    return np.stack(levels)


def render_volume_slice(volume: NDArray, row: int) -> NDArray:
    """Render the slice of a volume at one image row, with x across and the level down.

    Each column is scaled to its own range and cubed, which emphasizes its maximum.

    Args:
        volume: A focus or stereo volume, of shape (N, H, W).
        row: The y coordinate of the slice.

    Returns:
        A uint8 RGB image of shape (H, W, 3).
    """
    _, height, width = volume.shape
    plane = volume[:, row] - volume[:, row].min(0)
    normalized = plane / (plane.max(0) + 1e-9)
    resized = cv2.resize(normalized**3, (width, height), interpolation=cv2.INTER_NEAREST)
    return apply_colormap(255 * resized)


def mark_row(image: NDArray, row: int) -> NDArray:
    """Draw a horizontal line across an image.

    Args:
        image: A uint8 RGB image, which is not modified.
        row: The y coordinate of the line.

    Returns:
        A copy of `image` with the line.
    """
    width = image.shape[1]
    return cv2.line(image.copy(), (0, row), (width, row), show.HIGHLIGHT_COLOR, 2)


@use_book_style()
def plot_focus_curves(
    volume: NDArray, points: Mapping[str, Point]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Plot the focus measure at some pixels, and its difference along the frames (Fig. 2b).

    Args:
        volume: A focus volume, of shape (N, H, W).
        points: The pixels, by legend label.

    Returns:
        The focus measure, and its differences before they are scaled for the plot. Both have one
        column per point and one row per frame, but the last frame has no difference.
    """
    curves = pd.DataFrame({label: volume[:, y, x] for label, (x, y) in points.items()})
    curve_tensor = torch.tensor(curves.to_numpy())[None, None]  # (1, 1, N, point count)
    differential_volume = dfv.differentiate_volume(curve_tensor)
    differences = pd.DataFrame(differential_volume[0, 0, :-1].numpy(), columns=curves.columns)
    scaled_differences = differences / differences.abs().max()
    _, (left_axes, right_axes) = plt.subplots(1, 2, figsize=(FIGURE_WIDTH_INCHES, 2.8))
    curves.plot(ax=left_axes, title="focus measure $V_i$", xlabel="frame index $i$")
    title = "difference $V_i - V_{i+1}$, scaled"
    scaled_differences.plot(ax=right_axes, title=title, xlabel="frame index $i$", legend=False)
    right_axes.axhline(0, color="0.5", linewidth=0.8)
    show_figure("dfv-fig-2b")
    return curves, differences


def find_focus_peaks(curve: pd.Series) -> list[int]:
    """Find the local maxima of a focus curve that are too high and prominent to be noise.

    Args:
        curve: A non-negative focus measure for each frame. Its ends can be maxima.

    Returns:
        The frame indices of the maxima, in increasing order.
    """
    padded_curve = np.pad(curve.to_numpy() / curve.max(), 1)
    padded_indices, _ = signal.find_peaks(
        padded_curve, height=_MIN_PEAK_HEIGHT, prominence=_MIN_PEAK_PROMINENCE
    )
    return [int(index) - 1 for index in padded_indices]


def compute_focus_probabilities(network: dfv.FV, stack: DepthStack) -> NDArray:
    """Compute the probability that each frame is the one in focus (Fig. 4).

    Args:
        network: A trained FV or DFV, with gradients disabled.
        stack: N uint8 RGB frames of height H and width W, ordered from near to far.

    Returns:
        Probabilities of shape (N, H, W), which sum to 1 over the frames.
    """
    frames = np.stack(stack.frames) / np.float32(255)
    frame_count, height, width = frames.shape[:3]
    # The poster's network does not use the focus distances, so indices can replace them.
    indices = np.arange(frame_count, dtype=np.float32)
    spacing_features = distances.compute_spacing_features(indices, is_lens=False)
    volume = FocalVolume(frames, indices.reshape(-1, 1, 1), spacing_features)

    device = next(network.parameters()).device
    padded_frames, batched_features, _ = volume.build_network_inputs(_ENCODER_STRIDE)
    frame_tensor = torch.from_numpy(padded_frames).to(device)  # (1, 3, N, padded H, padded W)
    feature_tensor = torch.from_numpy(batched_features).to(device)
    finest_scores = network.compute_scores(frame_tensor, feature_tensor)[0][0]
    probabilities = dfv.compute_focus_probability(finest_scores, frame_tensor.shape[3:])
    return probabilities[0, :, :height, :width].cpu().numpy()


def draw_architecture() -> None:
    """Draw the poster's Fig. 2, for N frames of H × W pixels."""
    feature_shapes = "features at 1/4, 1/8, 1/16 and 1/32 size"
    volume_shapes = "N × H/4 × W/4 × 16 ... N × H/32 × W/32 × 128"
    difference_label = "difference along the frames (not in FV)"
    softmax_label = "upsample, then softmax over the frames"
    boxes: dict[str, Box] = {
        "frames": (0.5, 0, "data", "N frames", "N × H × W × 3"),
        "encoder": (0.5, 1, "learned", "2-D encoder, shared by all frames", feature_shapes),
        "volume": (0.5, 2, "fixed", "stack the features: four focus volumes", volume_shapes),
        "difference": (0.5, 3, "fixed", difference_label, "the same sizes"),
        "decoder": (0.5, 4, "learned", "3-D decoder, from coarse to fine", "N × H/4 × W/4 scores"),
        "softmax": (0.5, 5, "fixed", softmax_label, "N × H × W probabilities"),
        "depth": (0.25, 6, "data", "mean: depth", "H × W"),
        "spread": (0.75, 6, "data", "std. deviation: uncertainty", "H × W"),
    }
    main_path = "frames encoder volume difference decoder softmax depth"
    draw_diagram("dfv-fig-2", boxes, main_path, "softmax spread")


def show_depth_gallery(
    stack: DepthStack, estimates: Mapping[str, Depth], *, is_far_to_near: bool = False
) -> None:
    """Show depth maps on one color scale, and the poster's uncertainty φ on another (Fig. 3).

    The stack's credit and the mean of each depth map are printed below them.

    Args:
        stack: The stack, whose ground truth is shown if it has one.
        estimates: The methods' results, by label. At least one must have a `spread`.
        is_far_to_near: Whether the first frame is focused farthest. Violet always means near.
    """
    depth_maps = {label: estimate.depth for label, estimate in estimates.items()}
    if stack.truth is not None:
        depth_maps = {"ground truth": stack.truth - get_truth_offset(stack), **depth_maps}
    spreads = {
        label: estimate.spread
        for label, estimate in estimates.items()
        if estimate.spread is not None
    }
    max_spread = float(np.quantile(list(spreads.values()), _WHITE_QUANTILE))

    if stack.distances is None:
        focus_positions = np.arange(len(stack.frames))
        position_format = "frame {:g}"
        unit = "frames"
        decimal_count = 1
    else:
        focus_positions = stack.distances
        position_format = "{:g} m"
        unit = "m"
        decimal_count = 2
    near = float(focus_positions.min())
    far = float(focus_positions.max())
    sign = 1
    if is_far_to_near:
        near, far = far, near
        sign = -1

    panels = {"middle frame": stack.frames[len(stack.frames) // 2]}
    for label, depth in depth_maps.items():
        panels[label] = colorize_depth_map(sign * depth, sign * near, sign * far)
    for label, spread in spreads.items():
        panels[f"{label}: uncertainty φ"] = spread / max_spread
    show.gallery(panels, pdf_name="dfv-fig-3")
    show.color_bar(f"near: {position_format.format(near)}", f"far: {position_format.format(far)}")
    show.color_bar("uncertainty φ: 0", f"{max_spread:.1f} {unit}", grayscale=True)
    print(f"{stack.credit}\nThe stack has {len(stack.frames)} frames.")
    means = [f"{label} {depth.mean():.{decimal_count}f}" for label, depth in depth_maps.items()]
    print(f"Mean depth ({unit}): {', '.join(means)}")
