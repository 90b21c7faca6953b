"""The PDF, CSV and LaTeX files that the built book offers."""

import csv
import html
import itertools
import re
import subprocess
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from html_postprocessing import postprocess_site
from PIL import PdfParser

from mfif_experiments.display import show
from mfif_experiments.display.latex_tables import format_table_as_latex

#: A cell that is a number with a sign, a margin or an interval, but that is stored as text.
NUMBER_AS_TEXT_PATTERN = r"'[-+][\d.]+.*|[-+]?[\d.,]+ ?%?( ?[±(\[] ?[-+]?[\d.].*)?"


@pytest.fixture(scope="module")
def download_paths(site_directory):
    """The file behind each download link of the book."""
    paths = []
    for page_path in site_directory.rglob("*.html"):
        page_html = page_path.read_text(encoding="utf-8")
        for name, url in re.findall(r'<a download="([^"]+)" href="([^"]+)"', page_html):
            assert Path(url).name == name
            paths.append(page_path.parent / url)
    return paths


def is_float(text):
    try:
        float(text)
    except ValueError:
        return False
    return True


def test_postprocess_site_gives_tables_with_one_title_distinct_files(tmp_path):
    (tmp_path / "chapters").mkdir()
    for page_name, values in (("01-first", [1, 2, 3]), ("02-second", [4])):
        tables = [show.table(pd.DataFrame({"x": [value]}), "Our scores") for value in values]
        page_html = "".join(table.data for table in tables)
        (tmp_path / "chapters" / f"{page_name}.html").write_text(page_html, encoding="utf-8")
    postprocess_site(tmp_path)
    values_by_name = {path.stem: pd.read_csv(path).x[0] for path in tmp_path.glob("_files/*.csv")}
    assert values_by_name == {
        "01-our-scores": 1,
        "01-our-scores-part-2": 2,
        "01-our-scores-part-3": 3,
        "02-our-scores": 4,
    }


@pytest.mark.slow
def test_file_names_are_distinct_over_the_whole_book(download_paths):
    name_counts = Counter(path.name for path in download_paths)
    assert set(name_counts.values()) == {1}


@pytest.mark.slow
def test_no_csv_stores_a_number_as_text(download_paths):
    number_count = 0
    for path in (path for path in download_paths if path.suffix == ".csv"):
        header, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
        assert all(header), path.name
        for name, *cells in zip(header, *rows, strict=True):
            texts = [cell for cell in cells if cell and not is_float(cell)]
            numbers = [cell for cell in cells if is_float(cell)]
            number_count += len(numbers)
            if not name.startswith("label "):
                assert not (texts and numbers), (path.name, name)
                assert not [text for text in texts if re.fullmatch(NUMBER_AS_TEXT_PATTERN, text)]
    assert number_count > 1000


@pytest.mark.slow
def test_every_latex_table_compiles_without_packages(download_paths, tmp_path):
    tables = [path.read_text(encoding="ascii") for path in download_paths if path.suffix == ".tex"]
    assert len(tables) > 20
    assert not re.findall(r"U\+[0-9A-F]{4}|\\\{cite|Q\\_", "".join(tables))

    # Latin and Greek letters, punctuation and symbols, each at the start of a row.
    labels = [*map(chr, range(0x400)), *map(chr, range(0x2000, 0x2270)), *"✔◐✘○"]
    labels.append("{cite:p}`a_b` `c_d` Q_G")
    for rows in itertools.batched(labels, 40, strict=False):
        cells = pd.DataFrame({"x": rows}, list(rows))
        tables.append(format_table_as_latex("%\n\\", cells, {}))

    body = "\\clearpage\n".join(tables)
    document = f"\\documentclass{{article}}\n\\begin{{document}}\n{body}\\end{{document}}\n"
    (tmp_path / "tables.tex").write_text(document, encoding="ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "tables.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout[-2000:]
    assert "Missing character" not in (tmp_path / "tables.log").read_text(encoding="latin-1")


@pytest.mark.slow
def test_each_gallery_pdf_lists_the_titles_and_scale_labels_of_its_page(site_directory):
    scale_count = 0
    for page_path in site_directory.glob("chapters/*.html"):
        page_html = page_path.read_text(encoding="utf-8")
        for cell_html in page_html.split('<div class="cell '):
            for gallery_html in cell_html.split('<div class="gallery"')[1:]:
                link = re.search(r'download="[^"]*\.pdf" href="([^"]*)"', gallery_html)
                if link is None:
                    continue
                titles = re.findall(r"<span>([^<]*)</span></div>", gallery_html)
                scales = re.findall(r'class="key"[^>]*>([^<]*)<[^>]*></span>([^<]*)', gallery_html)
                expected = "\n".join(titles + ["\n".join(labels) for labels in scales])
                pdf = PdfParser.PdfParser(buf=(page_path.parent / link[1]).read_bytes())
                assert pdf.info.Subject == html.unescape(expected)
                scale_count += len(scales)
    assert scale_count > 0


@pytest.mark.slow
def test_links_download_their_files(page, site_url, site_directory, find_page, viewport_width):
    for extension in ("pdf", "csv", "tex"):
        page.goto(site_url + find_page(rf'download="[^"]*\.{extension}"'))
        page.allows_errors = True  # Chromium reports a download as an aborted request
        with page.expect_download() as event:
            page.locator(f'a[download$=".{extension}"]').first.click()
        expected_path = site_directory / "_files" / event.value.suggested_filename
        assert event.value.path().read_bytes() == expected_path.read_bytes()
