"""The book's Matplotlib style, its line plots, and the color scales of its per-pixel maps."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import HTML, display
from numpy.typing import NDArray

from mfif_core.depth.preview import apply_colormap
from mfif_experiments.display import downloads

#: Figures are narrow, so that their text is still legible when a phone scales them down.
FIGURE_WIDTH_INCHES = 6.4
ACCENT_COLOR = "#d1495b"
#: A legend with a longer label has two columns instead of three, to fit the figure's width.
MAX_SHORT_LABEL_CHARACTERS = 20
#: These quantiles of the absolute values saturate a color scale, so that outliers do not set it.
DIFFERENCE_LIMIT_QUANTILE = 0.95
SIGNED_LIMIT_QUANTILE = 0.99
#: The lower bound on the difference that is shown as white, in gray levels.
MIN_DIFFERENCE_LIMIT = 2

_RC_PARAMETERS: Any = {
    "figure.dpi": 130,
    "figure.constrained_layout.use": True,
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextmanager
def use_book_style() -> Iterator[None]:
    """Apply the book's `rcParams` temporarily, as a context manager or as a decorator.

    Yields:
        Nothing. The caller's `rcParams` are restored on exit.
    """
    # Resolving the backend sets some rcParams, which in Jupyter must persist after the context.
    plt.get_backend()
    with plt.rc_context(_RC_PARAMETERS):
        yield


def show_figure(name: str) -> None:
    """Display the current Matplotlib figure, followed by a link to its PDF.

    Args:
        name: Text whose words name the PDF.
    """
    buffer = io.BytesIO()
    plt.savefig(buffer, format="pdf")
    plt.show()
    links = downloads.build_download_links(name, pdf=buffer.getvalue())
    display(HTML(links))


@use_book_style()
def plot_curves(table: pd.DataFrame, ylabel: str, *, log: bool = False, marker: str = ".") -> None:
    """Display a line plot of each column against the index.

    Args:
        table: One curve a column. The name of the index labels the x axis.
        ylabel: The label of the y axis.
        log: Whether the y axis is logarithmic.
        marker: The Matplotlib marker of the data points, or "" for none.
    """
    figure_size = (FIGURE_WIDTH_INCHES, 3.6)
    axes = table.plot(figsize=figure_size, logy=log, ylabel=ylabel, marker=marker, legend=False)
    axes.grid(alpha=0.25)
    max_label_length = max(len(str(name)) for name in table.columns)
    column_count = 2 if max_label_length > MAX_SHORT_LABEL_CHARACTERS else 3
    plt.gcf().legend(loc="outside lower center", ncols=column_count)
    show_figure(f"plot of {ylabel}")


def compute_difference_maps(
    images: Mapping[str, NDArray], source: NDArray
) -> tuple[dict[str, NDArray], float]:
    """Compute each image's absolute difference from a source (Eq. 14 of the DTMNet paper).

    Args:
        images: uint8 fused images by name, of shape (height, width) or (height, width, channels).
        source: A source image of the same shape.

    Returns:
        The maps by name, of shape (height, width), and the difference in gray levels that they all
        map to 1. A map is the square root of the channels' mean difference divided by that limit,
        and is not clipped.
    """
    differences = {}
    for name, image in images.items():
        signed_difference = np.atleast_3d(image.astype(int) - source)
        differences[name] = np.abs(signed_difference).mean(2)
    quantile = np.quantile(list(differences.values()), DIFFERENCE_LIMIT_QUANTILE)
    limit = max(round(quantile), MIN_DIFFERENCE_LIMIT)
    maps = {name: np.sqrt(difference / limit) for name, difference in differences.items()}
    return maps, limit


def colorize_index_map(index: NDArray, frame_count: int) -> NDArray:
    """Color each pixel by its frame, from violet (the first) to yellow (the last).

    Args:
        index: Frame indices, of shape (height, width).
        frame_count: The number of frames in the stack.

    Returns:
        uint8 RGB of shape (height, width, 3).
    """
    return colorize_depth_map(index, 0, frame_count - 1)


def colorize_depth_map(depth: NDArray, near: float, far: float) -> NDArray:
    """Color a depth map on a linear scale. Values outside the scale are clipped.

    Args:
        depth: Depths in any unit, of shape (height, width).
        near: The depth that is shown as violet.
        far: The depth that is shown as yellow. It must exceed `near`.

    Returns:
        uint8 RGB of shape (height, width, 3).
    """
    levels = np.interp(depth, [near, far], [0, 255])
    return apply_colormap(levels)


def colorize_signed_map(values: NDArray) -> NDArray:
    """Color positive values red and negative values blue, on a scale that is symmetric about 0.

    Args:
        values: A map of shape (height, width).

    Returns:
        uint8 RGB of shape (height, width, 3).
    """
    limit = np.quantile(np.abs(values), SIGNED_LIMIT_QUANTILE)
    levels = 0.5 + values / limit / 2
    colormap = plt.get_cmap("RdBu_r")
    rgba = colormap(levels, bytes=True)
    return rgba[..., :3]
