"""Render a grid of images, with their titles and color scales, as a one-page PDF."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

#: The width of an image on the page, and the gap to its right and below it.
PANEL_WIDTH_PIXELS = 520
PANEL_GAP_PIXELS = 10
#: The page's width in multiples of the font size. On a page 17 cm wide this gives an 8 pt font.
PAGE_WIDTH_EMS = 60
#: The font size on a page that is too narrow for `PAGE_WIDTH_EMS`.
MIN_FONT_SIZE_PIXELS = 20
#: The height of a line of text, in multiples of the font size.
LINE_HEIGHT_EMS = 1.3
#: The width of a color scale, as a fraction of the page's width.
SCALE_WIDTH_FRACTION = 0.8


@dataclass(frozen=True)
class ColorScale:
    """The legend of a color-coded map.

    Attributes:
        low_label: The label of the left end.
        high_label: The label of the right end.
        colors: uint8 RGB of shape (color count, 3), from left to right.
    """

    low_label: str
    high_label: str
    colors: NDArray


def render_gallery_pdf(
    images: Mapping[str, NDArray], column_count: int, scales: Sequence[ColorScale] = ()
) -> bytes:
    """Render a gallery as it appears on its page.

    Args:
        images: uint8 arrays of shape (height, width, 3) by title, in row-major order.
        column_count: The number of images in a row.
        scales: The color scales, which are drawn below the grid.

    Returns:
        A PDF of one raster image. Its subject lists the titles and the scales' labels, one a line.
    """
    page_width = (PANEL_WIDTH_PIXELS + PANEL_GAP_PIXELS) * column_count
    font_size = max(page_width // PAGE_WIDTH_EMS, MIN_FONT_SIZE_PIXELS)
    font = ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", font_size)

    panels = [_render_panel(image, title, font) for title, image in images.items()]
    rows = []
    for start in range(0, len(panels), column_count):
        rows.append(_join_horizontally(panels[start : start + column_count], page_width))
    rows += [_render_scale(scale, page_width, font) for scale in scales]
    page = Image.fromarray(np.vstack([np.asarray(row) for row in rows]))

    labels = list(images)
    for scale in scales:
        labels += [scale.low_label, scale.high_label]
    buffer = io.BytesIO()
    page.save(buffer, "pdf", resolution=300, quality=90, subject="\n".join(labels))
    return buffer.getvalue()


def _render_panel(image: NDArray, title: str, font: ImageFont.FreeTypeFont) -> Image.Image:
    """Scale `image` to `PANEL_WIDTH_PIXELS`, and draw `title` centered below it."""
    height, width = image.shape[:2]
    image_height = math.ceil(PANEL_WIDTH_PIXELS * height / width)
    label = _render_text(title, PANEL_WIDTH_PIXELS, font, "center")
    panel = Image.new("RGB", (PANEL_WIDTH_PIXELS, image_height + label.height), "white")
    panel.paste(Image.fromarray(image).resize((PANEL_WIDTH_PIXELS, image_height)))
    panel.paste(label, (0, image_height))
    return panel


def _join_horizontally(panels: Sequence[Image.Image], page_width: int) -> Image.Image:
    """Place `panels` from left to right on a white row, aligned at the top."""
    height = max(panel.height for panel in panels) + PANEL_GAP_PIXELS
    row = Image.new("RGB", (page_width, height), "white")
    for index, panel in enumerate(panels):
        row.paste(panel, (index * (PANEL_WIDTH_PIXELS + PANEL_GAP_PIXELS), 0))
    return row


def _render_scale(scale: ColorScale, page_width: int, font: ImageFont.FreeTypeFont) -> Image.Image:
    """Draw a centered color bar, with a label below each end."""
    label_width = round(page_width * SCALE_WIDTH_FRACTION / 2)
    bar_size = (2 * label_width, round(font.size))
    bar = Image.fromarray(scale.colors[None]).resize(bar_size, Image.Resampling.BILINEAR)
    low_label = _render_text(scale.low_label, label_width, font, "left")
    high_label = _render_text(scale.high_label, label_width, font, "right")
    height = bar.height + max(low_label.height, high_label.height) + PANEL_GAP_PIXELS
    left = page_width // 2 - label_width
    row = Image.new("RGB", (page_width, height), "white")
    row.paste(bar, (left, 0))
    row.paste(low_label, (left, bar.height))
    row.paste(high_label, (left + label_width, bar.height))
    ImageDraw.Draw(row).rectangle((left, 0, left + bar.width - 1, bar.height - 1), outline="gray")
    return row


def _render_text(
    text: str, width: int, font: ImageFont.FreeTypeFont, alignment: str
) -> Image.Image:
    """Draw `text` wrapped to `width` pixels. `alignment` is "left", "center" or "right"."""
    lines: list[str] = []
    for word in text.split():
        if lines and font.getlength(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    line_height = round(font.size * LINE_HEIGHT_EMS)
    label = Image.new("RGB", (width, line_height * len(lines) + PANEL_GAP_PIXELS), "white")
    margin_fraction = {"left": 0, "center": 0.5, "right": 1}[alignment]
    for index, line in enumerate(lines):
        left = (width - font.getlength(line)) * margin_fraction
        top = PANEL_GAP_PIXELS // 2 + index * line_height
        ImageDraw.Draw(label).text((left, top), line, "black", font)
    return label
