"""The components of a notebook's page: tables, listings, admonitions and image viewers.

The module's name is the verb of each call, as in `show.table(...)`. The HTML suits any theme and
width. `book/_static/book.css` styles it, but it also works without that file, as in JupyterLab.
"""

import inspect
import pkgutil
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from IPython.display import HTML, display
from numpy.typing import NDArray
from pygments import formatters, highlight, lexers

from mfif_core.depth.preview import apply_colormap
from mfif_experiments import REPOSITORY_ROOT
from mfif_experiments.display import downloads, html_tables
from mfif_experiments.display.gallery_pdf import ColorScale
from mfif_experiments.display.html_images import build_image_tag, convert_to_rgb
from mfif_experiments.display.html_tables import format_label

#: A square region: the x and y of its center, as fractions of the image's width and height, and
#: its side, as a fraction of the image's shorter side.
CropRegion = tuple[float, float, float]
#: The RGB color of lines that are drawn on images.
HIGHLIGHT_COLOR = (235, 70, 90)
#: The outline of a region is one pixel thick for every this many pixels of the image's width.
IMAGE_WIDTH_PER_OUTLINE_PIXEL = 150
#: A gallery drops columns until its panels are this wide, in CSS pixels. One with at least
#: `MIN_DENSE_COLUMN_COUNT` columns is dense, and may have narrower panels.
MIN_PANEL_WIDTH_PIXELS = 130
MIN_DENSE_PANEL_WIDTH_PIXELS = 100
MIN_DENSE_COLUMN_COUNT = 5
#: The number of samples of the color scale between which a color bar interpolates.
COLOR_STOP_COUNT = 9

#: A carousel control's event handler: hide every panel whose index is not the control's value.
_SELECT_PANEL_SCRIPT = (
    "[...this.closest('.viewer').firstChild.children].forEach((p,n)=>p.hidden=n!=this.value)"
)
#: The PDF link of the latest gallery, if it has one. `color_bar` adds its scale to that PDF.
_latest_downloads: list[downloads.GalleryDownload] = []


def table(
    frame: pd.DataFrame,
    title: str,
    *,
    best: Sequence[str] = (),
    least: Sequence[str] = (),
    digits: int | Mapping[str, int] = 4,
) -> HTML:
    """Format a table, with its best values in bold and with links to its CSV and LaTeX.

    Args:
        frame: The values. If rows are indexed by (method, source), each source has its own best.
        title: What the values measure, and on what data.
        best: The columns whose maximum is bold.
        least: The columns whose minimum is bold.
        digits: The number of decimal places of all floats, or of each column. Columns that a
            mapping omits get 2.

    Returns:
        An object that Jupyter displays if it is the last expression of a cell.
    """
    decimal_counts = digits if isinstance(digits, Mapping) else dict.fromkeys(frame.columns, digits)
    formatted_cells = html_tables.format_values(frame, decimal_counts)
    best_masks = html_tables.find_best_cells(frame, decimal_counts, best, least)
    table_element = html_tables.build_table_element(formatted_cells, best_masks)
    links = downloads.build_table_links(title, frame, formatted_cells, best_masks)
    return HTML(
        f'<p class="title">{format_label(title)}</p>'
        f'<div class="results" tabindex="0">{table_element}</div>{links}'
    )


def source(name: str) -> HTML:
    """Format the source code of a function or class, below the path of its file.

    Args:
        name: "module:qualified_name" of an object that is defined in this repository.

    Returns:
        The highlighted listing, which Jupyter displays if it is the last expression of a cell.

    Raises:
        ImportError: The module does not exist.
        AttributeError: The module has no such object.
    """
    definition = inspect.unwrap(pkgutil.resolve_name(name))
    path = Path(inspect.getfile(definition)).resolve()
    relative_path = path.relative_to(REPOSITORY_ROOT).as_posix()
    code = textwrap.dedent(inspect.getsource(definition))
    lexer = lexers.get_lexer_by_name("python")
    formatter = formatters.get_formatter_by_name("html")
    listing = highlight(code, lexer, formatter)
    return HTML(f'<div class="source"><p>From <code>{relative_path}</code>:</p>{listing}</div>')


def takeaway(*sentences: str, title: str = "What to take from it") -> HTML:
    """Format a chapter's conclusions. They are code, so that their numbers come from the results.

    Args:
        *sentences: The items of a bulleted list, as plain text.
        title: The heading of the admonition.

    Returns:
        An object that Jupyter displays if it is the last expression of a cell.
    """
    items = "".join(f"<li>{format_label(sentence)}</li>" for sentence in sentences)
    heading = f'<p class="admonition-title">{escape(title)}</p>'
    return HTML(f'<div class="admonition tip takeaway">{heading}<ul>{items}</ul></div>')


def verdicts(claims: Sequence[tuple[str, str, str, str]], marks: Mapping[str, str]) -> HTML:
    """Format a paper's claims with their verdicts, and with links to them as CSV and LaTeX.

    Args:
        claims: For each claim, its statement, the paper's result, our result and the verdict.
        marks: The symbol that precedes each verdict, by verdict.

    Returns:
        An object that Jupyter displays if it is the last expression of a cell.
    """
    blocks = []
    for statement, paper_result, our_result, verdict in claims:
        css_class = verdict.replace(" ", "-")
        blocks.append(
            f'<div class="verdict {css_class}">'
            f"<p><b>{marks[verdict]} {verdict.capitalize()}:</b> {format_label(statement)}</p>"
            f"<p><i>The paper:</i> {format_label(paper_result)}</p>"
            f"<p><i>We find:</i> {format_label(our_result)}</p></div>"
        )
    claim_table = pd.DataFrame(claims, columns=["claim", "paper", "ours", "verdict"])
    claim_table = claim_table.set_index("claim")
    links = downloads.build_table_links("Verdicts", claim_table, claim_table, {})
    return HTML("".join(blocks) + links)


def warning(text: str) -> HTML:
    """Format a warning admonition.

    Args:
        text: The message, as plain text.

    Returns:
        An object that Jupyter displays if it is the last expression of a cell.
    """
    heading = '<p class="admonition-title">Warning</p>'
    return HTML(f'<div class="admonition warning">{heading}<p>{escape(text)}</p></div>')


def crop(image: NDArray, region: CropRegion) -> NDArray:
    """Extract a square region of an image.

    Args:
        image: Shape (height, width) or (height, width, channels).
        region: The square. If it extends beyond the image, it is shifted inside.

    Returns:
        A view of `image`.
    """
    left, top, side = _compute_crop_box(image, region)
    return image[top : top + side, left : left + side]


def draw_crop_outline(image: NDArray, region: CropRegion) -> NDArray:
    """Draw the outline of the square that `crop` extracts.

    Args:
        image: Any array that `convert_to_rgb` accepts. It is not modified.
        region: The square.

    Returns:
        uint8 RGB of shape (height, width, 3).
    """
    left, top, side = _compute_crop_box(image, region)
    thickness = max(image.shape[1] // IMAGE_WIDTH_PER_OUTLINE_PIXEL, 1)
    rgb = convert_to_rgb(image).copy()
    return cv2.rectangle(rgb, (left, top, side, side), HIGHLIGHT_COLOR, thickness)


def gallery(images: Mapping[str, NDArray], columns: int = 4, pdf_name: str = "") -> None:
    """Display images in a grid, each above its title.

    Args:
        images: Arrays that `convert_to_rgb` accepts, by title.
        columns: The maximum number of columns. A narrow screen has fewer.
        pdf_name: If not empty, a link offers the grid as a PDF with this file name. The PDF
            includes each `color_bar` that follows the gallery in the same cell.
    """
    column_count = min(columns, len(images))
    panels = "".join(
        f"<div>{build_image_tag(image, title)}<span>{escape(title)}</span></div>"
        for title, image in images.items()
    )
    is_dense = column_count >= MIN_DENSE_COLUMN_COUNT
    min_width_pixels = MIN_DENSE_PANEL_WIDTH_PIXELS if is_dense else MIN_PANEL_WIDTH_PIXELS
    min_width_percent = 100 / (column_count + 1) + 0.5  # too wide for one more column to fit
    template = f"repeat(auto-fill,minmax(max({min_width_pixels}px,{min_width_percent:.1f}%),1fr))"
    style = f"display:grid;gap:6px;grid-template-columns:{template}"
    display(HTML(f'<div class="gallery" style="{style}">{panels}</div>'))

    _latest_downloads.clear()
    if pdf_name:
        rgb_images = {title: convert_to_rgb(image) for title, image in images.items()}
        download = downloads.GalleryDownload(pdf_name, rgb_images, column_count)
        download.display_link()
        _latest_downloads.append(download)


def color_bar(low: str, high: str, *, grayscale: bool = False) -> None:
    """Display the color scale of a depth map or an index map, and add it to its gallery's PDF.

    Args:
        low: The label of the left end, which is violet.
        high: The label of the right end, which is yellow.
        grayscale: Show a scale from black to white instead.
    """
    levels = np.arange(256, dtype=np.uint8)
    colors = levels.repeat(3).reshape(-1, 3) if grayscale else apply_colormap(levels[None])[0]
    stop_colors = colors[np.linspace(0, 255, COLOR_STOP_COUNT).astype(int)]
    stops = ",".join(f"rgb({red},{green},{blue})" for red, green, blue in stop_colors)
    bar = f'<span style="flex:1;height:0.9em;background:linear-gradient(to right,{stops})"></span>'
    content = f"{escape(low)}{bar}{escape(high)}"
    display(HTML(f'<div class="key" style="display:flex;gap:0.6em">{content}</div>'))
    for download in _latest_downloads:
        download.add_scale(ColorScale(low, high, colors))


def compare(images: Mapping[str, NDArray]) -> None:
    """Display two overlaid images, with a slider that moves the divider between them.

    Args:
        images: The left and the right image by title, as arrays that `convert_to_rgb` accepts.

    Raises:
        ValueError: `images` does not have exactly two entries.
    """
    left_title, right_title = images
    # The CSS variable --at is the divider's distance from the left edge.
    overlay_style = "position:absolute;left:0;top:0;clip-path:inset(0 0 0 var(--at))"
    divider_style = "position:absolute;top:0;bottom:0;left:var(--at);border-left:2px solid #fff"
    input_script = "this.closest('.viewer').style.setProperty('--at',this.value+'%')"
    left_tag = build_image_tag(images[left_title], left_title)
    right_tag = build_image_tag(images[right_title], right_title, overlay_style)
    html = (
        '<div class="viewer compare" style="--at:50%"><div class="wipe" style="position:relative">'
        f'{left_tag}{right_tag}<div style="{divider_style}"></div></div>'
        '<input type="range" autocomplete="off" aria-label="Position of the divider" '
        f'oninput="{input_script}">'
        f"<p><span>◀ {escape(left_title)}</span> <span>{escape(right_title)} ▶</span></p></div>"
    )
    display(HTML(html))


def carousel(images: Mapping[str, NDArray], *, buttons: bool = False) -> None:
    """Display one image at a time, with a control that selects it.

    Args:
        images: Arrays that `convert_to_rgb` accepts, by title. The first is visible initially.
        buttons: Use labelled radio buttons instead of a slider.
    """
    panels = ""
    for index, (title, image) in enumerate(images.items()):
        hidden = " hidden" if index > 0 else ""
        panels += f"<div{hidden}>{build_image_tag(image, title)}<p>{escape(title)}</p></div>"
    controls = _build_radio_buttons(images.keys()) if buttons else _build_slider(len(images))
    display(HTML(f'<div class="viewer flip"><div>{panels}</div>{controls}</div>'))


def _compute_crop_box(image: NDArray, region: CropRegion) -> tuple[int, int, int]:
    """Return the left, top and side of `region` in pixels, shifted to lie inside the image."""
    height, width = image.shape[:2]
    x_fraction, y_fraction, side_fraction = region
    side = round(side_fraction * min(height, width))
    left = np.clip(x_fraction * width - side / 2, 0, width - side)
    top = np.clip(y_fraction * height - side / 2, 0, height - side)
    return int(left), int(top), side


def _build_slider(panel_count: int) -> str:
    """Return the HTML of a slider that selects a carousel's panel."""
    return (
        f'<input type="range" autocomplete="off" max="{panel_count - 1}" value="0" '
        f'aria-label="Frame" oninput="{_SELECT_PANEL_SCRIPT}">'
    )


def _build_radio_buttons(titles: Iterable[str]) -> str:
    """Return the HTML of a form with one radio button for each panel of a carousel."""
    labels = ""
    for index, title in enumerate(titles):
        checked = " checked" if index == 0 else ""
        labels += (
            f'<label><input type="radio" name="shown" value="{index}" '
            f'onchange="{_SELECT_PANEL_SCRIPT}"{checked}> {escape(title)}</label>'
        )
    return f'<form autocomplete="off">{labels}</form>'
