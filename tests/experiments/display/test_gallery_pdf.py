"""The PDF of a gallery has the titles and color scales that the page has."""

import base64
import io
import re

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from PIL import Image

from mfif_experiments.display import show
from mfif_experiments.display.gallery_pdf import PANEL_WIDTH_PIXELS, ColorScale, render_gallery_pdf

WHITE_IMAGE = np.full((4, 8, 3), 255, np.uint8)
VIRIDIS_ENDS = [(68, 1, 84), (253, 231, 37)]


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance()
    yield shell
    InteractiveShell.clear_instance()
    shell.restore_sys_module_state()


def decode_page(pdf):
    jpeg = pdf[pdf.index(b"\xff\xd8\xff") :]
    return np.asarray(Image.open(io.BytesIO(jpeg))).astype(int)


def count_ink_pixels(pdf):
    return (decode_page(pdf).max(2) < 128).sum()


def decode_latest_page(outputs):
    html = "".join(output.data["text/html"] for output in outputs)
    base64_text = re.findall(r'application/pdf;base64,([^"]*)', html)[-1]
    return decode_page(base64.b64decode(base64_text))


def contains_color(page, color):
    return np.abs(page - color).max(2).min() < 12


def test_long_title_wraps_and_is_not_clipped():
    word_ink = count_ink_pixels(render_gallery_pdf({"(narrow)": WHITE_IMAGE}, 1))
    word_count = PANEL_WIDTH_PIXELS // 20
    title_ink = count_ink_pixels(render_gallery_pdf({"(narrow) " * word_count: WHITE_IMAGE}, 1))
    assert title_ink == pytest.approx(word_count * word_ink, rel=0.03)


def test_both_labels_of_a_scale_are_drawn():
    ink_counts = []
    for labels in (("", ""), ("near", ""), ("near", "far")):
        scale = ColorScale(*labels, WHITE_IMAGE[0])
        ink_counts.append(count_ink_pixels(render_gallery_pdf({"": WHITE_IMAGE}, 1, [scale])))
    assert (np.diff(ink_counts) > 50).all()


@pytest.mark.parametrize("intervening_step", [None, "next cell", "other gallery"])
def test_color_bar_is_added_only_to_the_gallery_that_it_follows(shell, intervening_step):
    with capture_output() as captured:
        show.gallery({"depth": WHITE_IMAGE}, pdf_name="figure")
        if intervening_step == "next cell":
            shell.execution_count += 1
        if intervening_step == "other gallery":
            show.gallery({"other": WHITE_IMAGE})
        show.color_bar("near", "far")
    page = decode_latest_page(captured.outputs)
    for color in VIRIDIS_ENDS:
        assert contains_color(page, color) == (intervening_step is None)
