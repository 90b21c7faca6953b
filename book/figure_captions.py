"""A Sphinx extension that gives the outputs of a notebook cell one caption.

MyST-NB wraps each rich output of a cell in a figure of its own, and repeats the caption in each.
"""

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata

#: How the HTML of a color bar and of a download link starts.
COLOR_BAR_PREFIX = '<div class="key"'
DOWNLOAD_LINK_PREFIX = '<p class="downloads"'
#: Runs before Sphinx's own handlers of the event, which register and number the figures.
EVENT_PRIORITY = 100


def setup(application: Sphinx) -> ExtensionMetadata:
    """Register the extension.

    Args:
        application: The running Sphinx application.

    Returns:
        The extension's metadata.
    """
    application.connect("doctree-read", _merge_cell_figures, priority=EVENT_PRIORITY)
    return {"parallel_read_safe": True}


def _merge_cell_figures(_application: Sphinx, document: nodes.document) -> None:
    """Keep the caption below each cell's first image, and put color bars next to their image."""
    for container in list(document.findall(nodes.container)):
        if container.get("nb_element") != "cell_code_output":
            continue
        figures = [child for child in container.children if isinstance(child, nodes.figure)]
        captioned_figure = next(filter(_contains_image, figures), None)
        for figure in figures:
            if figure is not captioned_figure:
                container.replace(figure, figure.children[0])
        _move_color_bars(container)


def _move_color_bars(container: nodes.Element) -> None:
    """Move each color bar ahead of the download link and the caption of the preceding image."""
    for output in list(container.children):
        if not _get_html(output).startswith(COLOR_BAR_PREFIX):
            continue
        index = container.index(output)
        container.remove(output)
        if index > 0 and _get_html(container.children[index - 1]).startswith(DOWNLOAD_LINK_PREFIX):
            index -= 1
        previous_output = container.children[index - 1] if index > 0 else None
        if isinstance(previous_output, nodes.figure):
            caption_index = previous_output.first_child_not_matching_class(nodes.container)
            previous_output.insert(caption_index or len(previous_output), output)
        else:
            container.insert(index, output)


def _contains_image(figure: nodes.Node) -> bool:
    """Return whether `figure` has a plot, or HTML with an image."""
    return figure.next_node(nodes.image) is not None or "<img " in _get_html(figure)


def _get_html(output: nodes.Node) -> str:
    """Return the raw HTML of an output, or an empty string if it has none."""
    return "".join(node.astext() for node in output.findall(nodes.raw))
