"""Build download links that embed a figure as PDF, or a table as CSV and LaTeX."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd
from IPython import get_ipython
from IPython.display import HTML, DisplayHandle
from numpy.typing import NDArray

from mfif_experiments.display.csv_tables import format_table_as_csv
from mfif_experiments.display.gallery_pdf import ColorScale, render_gallery_pdf
from mfif_experiments.display.latex_tables import format_table_as_latex

#: A file is named by at most this many words of its title.
FILE_NAME_WORD_COUNT = 12
#: The MIME type and the link text for each file extension.
_FILE_FORMATS = {
    "pdf": ("application/pdf", "PDF"),
    "csv": ("text/csv", "CSV"),
    "tex": ("text/x-tex", "LaTeX"),
}


def build_download_links(title: str, **files: bytes) -> str:
    """Build a paragraph of links that contain their files as data URLs.

    Args:
        title: Any text. Its first words, joined by hyphens, name the files.
        **files: The content of each file, by extension: `pdf`, `csv` or `tex`.

    Returns:
        An HTML paragraph.
    """
    words = re.findall(r"[a-z0-9]+", title.lower().replace("'", ""))
    stem = "-".join(words[:FILE_NAME_WORD_COUNT]) or "download"
    anchors = []
    for extension, content in files.items():
        mime_type, link_text = _FILE_FORMATS[extension]
        url = f"data:{mime_type};base64,{base64.b64encode(content).decode()}"
        anchors.append(f'<a download="{stem}.{extension}" href="{url}">{link_text}</a>')
    return f'<p class="downloads">Download as {" or ".join(anchors)}</p>'


def build_table_links(
    title: str,
    values: pd.DataFrame,
    formatted_cells: pd.DataFrame,
    bold_masks: Mapping[str, pd.Series],
) -> str:
    """Build links to a table as CSV and as LaTeX.

    Args:
        title: The table's title, which names both files.
        values: The table at full precision, for the CSV.
        formatted_cells: The table as rounded text, for the LaTeX.
        bold_masks: For some columns, a boolean mask of the rows that the LaTeX sets in bold.

    Returns:
        An HTML paragraph.
    """
    csv = format_table_as_csv(values)
    latex = format_table_as_latex(title, formatted_cells, bold_masks)
    return build_download_links(title, csv=csv.encode(), tex=latex.encode())


def _get_execution_count() -> int | None:
    """Return the number of the notebook cell that is running, or None outside IPython."""
    shell = get_ipython()
    return None if shell is None else shell.execution_count


@dataclass
class GalleryDownload:
    """The link to a gallery's PDF. A color scale is displayed after its gallery, and updates it.

    Attributes:
        name: The PDF's file name, without its extension.
        images: uint8 arrays of shape (height, width, 3) by title, in row-major order.
        column_count: The number of images in a row.
    """

    name: str
    images: Mapping[str, NDArray]
    column_count: int
    _scales: list[ColorScale] = field(default_factory=list, init=False)
    _handle: DisplayHandle = field(default_factory=DisplayHandle, init=False)
    _execution_count: int | None = field(default_factory=_get_execution_count, init=False)

    def display_link(self) -> None:
        """Display the link as an output of the running cell."""
        self._handle.display(self._build_link())

    def add_scale(self, scale: ColorScale) -> None:
        """Add a color scale to the PDF of the displayed link.

        Args:
            scale: The scale. It is ignored if the gallery is the output of an earlier cell.
        """
        if self._execution_count == _get_execution_count():
            self._scales.append(scale)
            self._handle.update(self._build_link())

    def _build_link(self) -> HTML:
        """Render the PDF with the current scales, and return its link."""
        pdf = render_gallery_pdf(self.images, self.column_count, self._scales)
        return HTML(build_download_links(self.name, pdf=pdf))
