"""Draw a network as boxes and arrows. Diagrams run downward, so that they fit a narrow screen."""

from collections.abc import Mapping
from itertools import pairwise

import matplotlib.pyplot as plt

from mfif_experiments.display.plots import FIGURE_WIDTH_INCHES, show_figure, use_book_style

#: A box's horizontal position (0 to 1), row index, kind (a key of `BOX_COLORS`), label, and the
#: size of its output as text.
Box = tuple[float, float, str, str, str]
BOX_COLORS = {"data": "#eeeeee", "fixed": "#cfe3f5", "learned": "#fbd9b5"}
#: The figure's height is that of its rows and of its legend.
ROW_HEIGHT_INCHES = 0.72
LEGEND_HEIGHT_INCHES = 0.3


@use_book_style()
def draw_diagram(name: str, boxes: Mapping[str, Box], *paths: str) -> None:
    """Display a diagram, with a legend of the kinds of box and a link to its PDF.

    Args:
        name: The PDF's file name, without its extension.
        boxes: The boxes, by keys that contain no spaces.
        *paths: For each chain of arrows, the keys of its boxes in order, separated by spaces.
    """
    row_count = max(row_index for _, row_index, *_ in boxes.values()) + 1
    height_inches = ROW_HEIGHT_INCHES * row_count + LEGEND_HEIGHT_INCHES
    figure, axes = plt.subplots(figsize=(FIGURE_WIDTH_INCHES * 0.85, height_inches))
    axes.set(xlim=(0, 1), ylim=(row_count - 0.5, -0.5))
    axes.axis("off")

    patches = {}
    for key, (x, y, kind, label, output_size) in boxes.items():
        style = {"boxstyle": "round,pad=0.35", "facecolor": BOX_COLORS[kind], "edgecolor": "0.4"}
        text = f"{label}\n{output_size}".strip()
        artist = axes.text(x, y, text, ha="center", va="center", bbox=style)
        patches[key] = artist.get_bbox_patch()

    for path in paths:
        for start_key, end_key in pairwise(path.split()):
            arrow_properties = {
                "arrowstyle": "-|>",
                "color": "0.25",
                "patchA": patches[start_key],
                "patchB": patches[end_key],
            }
            start_position = boxes[start_key][:2]
            end_position = boxes[end_key][:2]
            axes.annotate("", end_position, start_position, arrowprops=arrow_properties, zorder=5)

    legend_handles = [plt.Rectangle((0, 0), 1, 1, color=color) for color in BOX_COLORS.values()]
    figure.legend(legend_handles, BOX_COLORS, loc="outside lower center", ncols=3)
    show_figure(name)
