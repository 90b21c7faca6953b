"""The layout, captions and links of the built book, in Chromium."""

import functools
import json
import re
from urllib.parse import unquote, urlsplit

import pytest
from book_paths import BOOK_DIRECTORY
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

PAGE_NAMES = ["index", *re.findall(r"file: (\S+)", (BOOK_DIRECTORY / "_toc.yml").read_text())]
#: The anchor of each figure and table of the two papers.
PAPER_ANCHORS = [
    *(f"fig-{number}" for number in range(1, 15)),
    *(f"table-{number}" for number in range(1, 5)),
    *(f"dfv-fig-{number}" for number in range(1, 5)),
    "dfv-table-1",
    "dfv-table-2",
]
#: What the first bytes of a download contain, by extension.
FILE_SIGNATURES = {".pdf": b"%PDF", ".csv": b",", ".tex": b"\\begin{tabular}"}
#: The phrases that introduce the index page's summaries.
INDEX_PHRASES = ("The two methods", "What reproduces", "Where to start")
#: Returns the text and the bottom edge of the summary that an element introduces: the section of a
#: heading, the box of a title, or else the paragraph and a list that follows it.
MEASURE_SUMMARY_SCRIPT = """lead => {
    let blocks = [lead.closest('li, p, h2, h3')];
    if (blocks[0].matches('h2, h3, .admonition-title')) blocks = [blocks[0].parentNode];
    if (blocks[0].nextElementSibling?.matches('ul, ol')) blocks.push(blocks[0].nextElementSibling);
    const text = blocks.map(block => block.innerText).join(' ');
    return {text, bottom: blocks.at(-1).getBoundingClientRect().bottom};
}"""


@functools.cache
def read_element_ids(path):
    return set(re.findall(r'id="([^"]+)"', path.read_text(encoding="utf-8")))


def assert_math_is_typeset_and_not_clipped(page):
    expect(page.locator("article .math:not(:has(mjx-container))")).to_have_count(0)
    expect(page.locator("mjx-merror")).to_have_count(0)
    page.evaluate("document.querySelectorAll('div.math').forEach(block => block.scrollLeft = 0)")
    assert page.evaluate(
        """[...document.querySelectorAll('div.math mjx-math, div.math mjx-mtd')].every(formula => {
            const blockLeft = formula.closest('div.math').getBoundingClientRect().left;
            return formula.getBoundingClientRect().left >= blockLeft - 1;
        })"""
    )


def assert_content_stays_in_article(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not page.evaluate(
        """() => {
            const article = document.querySelector('article');
            const right = article.getBoundingClientRect().right;
            const isInScrollingBox = ({parentNode}) => parentNode !== article && (
                getComputedStyle(parentNode).overflowX === 'auto' || isInScrollingBox(parentNode));
            return [...article.querySelectorAll('table, mjx-math, img, pre, code, p')]
                .filter(element => element.getBoundingClientRect().right > right + 1)
                .filter(element => !isInScrollingBox(element))
                .map(element => element.outerHTML.slice(0, 100));
        }"""
    )


def assert_result_tables_and_inline_math_need_no_scrolling(page):
    assert not page.locator(".results, span.math").evaluate_all(
        """boxes => boxes
            .filter(box => box.scrollWidth > box.clientWidth + 1)
            .map(box => box.textContent.replace(/\\s+/g, ' ').slice(0, 100))"""
    )


def assert_each_cell_has_one_caption_below_its_color_bars(page):
    expect(page.locator(".cell_output:has(figure ~ figure)")).to_have_count(0)
    expect(page.locator(".cell_output figure:not(:has(img))")).to_have_count(0)
    expect(page.locator("figcaption ~ * .key, figure + * .key")).to_have_count(0)


def assert_images_exist_and_have_alt_text(page, site_directory):
    images = page.evaluate(
        "[...document.querySelectorAll('article img')].map(image => [image.alt, image.src])"
    )
    for alt_text, url in images:
        assert alt_text
        path = site_directory / urlsplit(url).path[1:]
        assert path.stat().st_size


def assert_heading_sizes_decrease(page):
    font_sizes = page.evaluate(
        """['h1', 'h2', 'h3']
            .map(tag => document.querySelector('article ' + tag))
            .filter(heading => heading)
            .map(heading => parseFloat(getComputedStyle(heading).fontSize))"""
    )
    assert font_sizes == sorted(set(font_sizes), reverse=True)


def assert_internal_links_resolve(page, site_url, site_directory):
    urls = page.evaluate(
        "[...document.querySelectorAll('article a[href], .bd-links a')].map(link => link.href)"
    )
    for url in urls:
        if url.startswith(site_url):
            parts = urlsplit(url)
            path = site_directory / unquote(parts.path[1:])
            assert path.exists(), url
            assert not parts.fragment or parts.fragment in read_element_ids(path), url


@pytest.mark.parametrize("page_name", PAGE_NAMES)
def test_page_fits_both_widths_and_has_valid_captions_math_images_and_links(
    page, site_url, site_directory, page_name
):
    page.goto(f"{site_url}{page_name}.html")
    page.evaluate("window.MathJax?.startup?.promise")
    assert_math_is_typeset_and_not_clipped(page)
    assert_content_stays_in_article(page)
    assert_each_cell_has_one_caption_below_its_color_bars(page)
    assert_images_exist_and_have_alt_text(page, site_directory)
    assert_heading_sizes_decrease(page)
    assert_internal_links_resolve(page, site_url, site_directory)

    page.set_viewport_size({"width": 1280, "height": 800})
    assert_content_stays_in_article(page)
    assert_result_tables_and_inline_math_need_no_scrolling(page)


@pytest.mark.parametrize("page_name", [name for name in PAGE_NAMES if "/" in name])
def test_page_has_the_caption_of_each_cell_with_images_once(site_directory, page_name):
    notebook = json.loads((BOOK_DIRECTORY / f"{page_name}.ipynb").read_text(encoding="utf-8"))
    expected_count = 0
    for cell in notebook["cells"]:
        if "figure" in cell["metadata"].get("mystnb", {}):
            expected_count += "image/" in str(cell["outputs"])
    html = (site_directory / f"{page_name}.html").read_text(encoding="utf-8")
    assert html.count("<figcaption>") == expected_count


@pytest.mark.parametrize("anchor", PAPER_ANCHORS)
def test_index_page_links_to_paper_figure_or_table_with_downloads(site_directory, anchor):
    index_html = (site_directory / "index.html").read_text("utf-8")
    (page_name,) = set(re.findall(rf'href="([^"]+)#{anchor}"', index_html))
    page_html = (site_directory / page_name).read_text("utf-8")
    html_after_anchor = page_html.split(f'id="{anchor}"')[1]
    section = html_after_anchor.split("</section>")[0]
    is_figure = "fig" in anchor
    expected_tag = "<img " if is_figure else "<table"
    assert expected_tag in section
    extensions = [".pdf"] if is_figure else [".csv", ".tex"]
    for extension in extensions:
        match = re.search(rf'download="[^"]*\{extension}" href="\.\./([^"]*)"', section)
        content = (site_directory / match[1]).read_bytes()
        assert FILE_SIGNATURES[extension] in content[:300]


def test_index_page_shows_its_three_summaries_without_scrolling(page, site_url):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(f"{site_url}index.html")
    page.evaluate("window.MathJax?.startup?.promise")
    for phrase in INDEX_PHRASES:
        lead = page.locator("article section").get_by_text(phrase).first
        summary = lead.evaluate(MEASURE_SUMMARY_SCRIPT)
        assert len(summary["text"].split()) > len(phrase.split()) + 5, phrase
        assert summary["bottom"] <= 800, phrase


def test_long_formulas_and_wide_tables_scroll_in_their_own_box(
    page, site_url, find_page, viewport_width
):
    page.goto(site_url + find_page(r'<div class="math'))
    page.evaluate("MathJax.startup.promise")
    page.evaluate(
        r"""async formula => {
            document.querySelector('article h1').insertAdjacentHTML('afterend', `
                <div class="math wide">\\[${formula}\\]</div>
                <p>Text <span class="math wide">\\(${formula}\\)</span></p>
                <div class="results wide"><table><tr>${'<td>0.1234'.repeat(40)}</table></div>`);
            await MathJax.typesetPromise();
        }""",
        "+".join(["x^2"] * 40),
    )
    assert_math_is_typeset_and_not_clipped(page)
    assert_content_stays_in_article(page)
    scroll_offsets = page.locator(".wide").evaluate_all(
        "boxes => boxes.map(box => { box.scrollLeft = 100; return box.scrollLeft; })"
    )
    assert scroll_offsets == [100, 100, 100]
