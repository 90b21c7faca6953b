"""Redraw the DTMNet paper's figures from the actual kernels, weights and feature maps."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from mfif_core import dtm
from mfif_core.fusion import dtmnet
from mfif_core.networks.dtmnet import WINDOW_SIZE, DTMNet
from mfif_experiments.display import plots, show
from mfif_experiments.display.plots import (
    ACCENT_COLOR,
    FIGURE_WIDTH_INCHES,
    colorize_signed_map,
    show_figure,
    use_book_style,
)
from mfif_experiments.dtmnet.architecture import HEAD_ACTIVATIONS, list_head_convolutions

#: The display gain of a normalized image. Eq. 9 maps a flat region to 1/9, which this shows as 0.5.
_NORMALIZED_DISPLAY_GAIN = 4.5


@use_book_style()
def plot_kernel_matrix(matrix: NDArray, highlight_mask: NDArray) -> None:
    """Plot the Tchebichef matrix with its values (Fig. 2).

    Args:
        matrix: The polynomials, of shape (N, N), indexed by (degree, x).
        highlight_mask: A boolean array of the same shape. True entries get an outline.
    """
    _, axes = plt.subplots(figsize=(FIGURE_WIDTH_INCHES * 1.1, 3.8))
    _draw_signed_map(axes, matrix, aspect="auto", alpha=0.55)
    outline = {"edgecolor": "k", "fill": False, "pad": 3}
    for (degree, x), value in np.ndenumerate(matrix):
        rounded_value = round(value, 4) + 0  # Adding 0 turns -0.0 into 0.0.
        box = outline if highlight_mask[degree, x] else None
        axes.text(x, degree, f"{rounded_value:.4f}", ha="center", va="center", bbox=box)
    ticks = range(len(matrix))
    axes.set(xticks=ticks, yticks=ticks, xlabel="x", ylabel="degree n")
    show_figure("dtmnet-fig-2")


@use_book_style()
def plot_kernel_surfaces(size: int, degrees: list[int]) -> None:
    """Plot two-dimensional Tchebichef basis functions as surfaces (Fig. 3).

    Args:
        size: The side of each function's domain, in pixels.
        degrees: One panel per item, with that degree in both x and y.
    """
    polynomials = dtm.build_tchebichef_matrix(size)
    y, x = np.indices((size, size))
    _, grid = plt.subplots(
        1,
        len(degrees),
        subplot_kw={"projection": "3d"},
        figsize=(FIGURE_WIDTH_INCHES, 3.1),
        squeeze=False,
    )
    for axes, degree in zip(grid.flat, degrees, strict=True):
        surface = np.outer(polynomials[degree], polynomials[degree])
        axes.plot_surface(x, y, surface, cmap="RdBu_r", rcount=size, ccount=size)
        axes.set(title=rf"$\Phi_{{{degree},{degree}}}$", xlabel="x", ylabel="y")
        axes.set_box_aspect(None, zoom=0.88)
    show_figure("dtmnet-fig-3")


@use_book_style()
def plot_kernel_bank(order: int) -> None:
    """Plot each kernel in the row and column of the two polynomials that it multiplies (Fig. 5).

    Args:
        order: The highest order p of the kernels.
    """
    polynomials = dtm.build_tchebichef_matrix(WINDOW_SIZE)
    figure_size = (FIGURE_WIDTH_INCHES, FIGURE_WIDTH_INCHES * 1.05)
    _, grid = plt.subplots(order + 2, order + 2, figsize=figure_size)
    for axes in grid.flat:
        axes.axis("off")
    for degree in range(order + 1):
        top_axes = grid[0, degree + 1]
        top_axes.plot(polynomials[degree], ".-", color=ACCENT_COLOR)
        top_axes.set(title=f"$E_{degree}$", ylim=(-0.7, 0.7))
        left_axes = grid[degree + 1, 0]
        left_axes.plot(polynomials[degree], -np.arange(WINDOW_SIZE), ".-", color=ACCENT_COLOR)
        left_axes.set(title=f"$E_{degree}^T$", xlim=(-0.7, 0.7))
    kernels = dtm.build_kernels(order)
    for index, (row_degree, column_degree) in enumerate(dtm.list_kernel_orders(order)):
        axes = grid[row_degree + 1, column_degree + 1]
        _draw_signed_map(axes, kernels[index], f"$W_{{{index + 1}}}$")
    show_figure("dtmnet-fig-5")


def show_pipeline_maps(a: NDArray, b: NDArray, network: DTMNet) -> None:
    """Show the intermediate images of one fusion, in pipeline order (Fig. 4).

    Args:
        a: Source A, a uint8 image.
        b: Source B, of the same shape.
        network: A trained network.
    """
    panels: dict[str, NDArray] = {}
    for name, source in (("A", a), ("B", b)):
        network_input = dtmnet.build_network_input([source], network)
        normalized = network_input[0, 0].cpu().numpy()
        panels[f"source {name}"] = source
        panels[f"{name}, grey and normalised"] = normalized * _NORMALIZED_DISPLAY_GAIN
        moment_maps = dtmnet.compute_features(source, network)
        moment_count = len(moment_maps)
        for number in (2, moment_count):
            title = f"{name}, moment {number} of {moment_count}"
            panels[title] = colorize_signed_map(moment_maps[number - 1])
    focus_scores = dtmnet.compute_focus_scores(a, b, network)
    decision_map = dtmnet.compute_final_decision_map(focus_scores, a, b)
    panels["focus score of A against B"] = focus_scores[0]
    panels["initial decision map"] = dtmnet.compute_initial_decision_map(focus_scores)
    panels["final decision map, after the CRF"] = decision_map
    panels["fused image"] = dtmnet.combine_sources(decision_map, a, b)
    show.gallery(panels, pdf_name="dtmnet-fig-4-maps")


@use_book_style()
def plot_head_weights(network: DTMNet) -> None:
    """Plot the three weight matrices of the head (Fig. 6).

    Each column of the first is scaled to its maximum, because the moments differ in magnitude.

    Args:
        network: A trained network, with gradients disabled.
    """
    layers = list_head_convolutions(network)
    matrices = [layer.weight[..., 0, 0].cpu().numpy() for layer in layers]  # (outputs, inputs)
    matrices[0] = matrices[0] / np.abs(matrices[0]).max(0)
    widths = [matrix.shape[1] for matrix in matrices]
    _, grid = plt.subplots(1, 3, figsize=(FIGURE_WIDTH_INCHES, 2.9), width_ratios=widths)
    for axes, matrix, activation in zip(grid, matrices, HEAD_ACTIVATIONS, strict=True):
        output_count, input_count = matrix.shape
        _draw_signed_map(axes, matrix, f"1×1: {input_count} → {output_count}\nthen {activation}")
        axes.set(xlabel="inputs", ylabel="outputs")
    show_figure("dtmnet-fig-6-weights")


def show_comparison(name: str, images: Mapping[str, NDArray], detail: show.CropRegion) -> str:
    """Show both sources whole, then the same crop of every image (Figs. 8, 10 and 12).

    Args:
        name: The name of the PDF download, without an extension.
        images: "source A", "source B" and the fused images, by label.
        detail: The region to crop.

    Returns:
        A sentence with a statistic of the crops, which lets nbval detect a change in them.
    """
    sources = {
        f"{label}, whole": show.draw_crop_outline(images[label], detail)
        for label in ("source A", "source B")
    }
    crops = {label: show.crop(image, detail) for label, image in images.items()}
    show.gallery(sources | crops, columns=3, pdf_name=name)
    show.carousel(crops, buttons=True)
    fused_crops = np.stack(list(_select_fused_images(crops).values()))  # (method, H, W, ...)
    mean_range = np.ptp(fused_crops, axis=0).mean()
    return (
        f"In the detail, the highest and the lowest of the {len(fused_crops)} results differ by "
        f"{mean_range:.1f} grey levels on average."
    )


def show_differences(name: str, images: Mapping[str, NDArray]) -> str:
    """Show each fused image's difference from source B (Figs. 9, 11, 13 and 14).

    Args:
        name: The name of the PDF download, without an extension.
        images: "source A", "source B" and the fused images, by label.

    Returns:
        A sentence with a statistic of the maps, which lets nbval detect a change in them.
    """
    source_b = images["source B"]
    fused = _select_fused_images(images)
    difference_maps, white_level = plots.compute_difference_maps(fused, source_b)
    show.gallery({"source B": source_b, **difference_maps}, columns=3, pdf_name=name)
    white_label = f"{white_level} grey levels or more (square-root scale)"
    show.color_bar("no difference", white_label, grayscale=True)
    show.carousel(difference_maps, buttons=True)
    black_fraction = np.mean(np.stack(list(difference_maps.values())) == 0)
    return f"Of all pixels in these maps, {black_fraction:.1%} are black: they equal source B."


def _select_fused_images(images: Mapping[str, NDArray]) -> dict[str, NDArray]:
    """Return the items of `images` that are not sources."""
    return {label: image for label, image in images.items() if not label.startswith("source")}


def _draw_signed_map(axes: Axes, values: NDArray, title: str = "", **imshow_options: Any) -> None:
    """Draw a 2-D array in the diverging color map, without ticks or spines."""
    axes.imshow(colorize_signed_map(values), **imshow_options)
    axes.set(title=title, xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
