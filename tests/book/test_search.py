"""The search of the built book, in Chromium, whether it is served or opened from disk."""

import re

import pytest
from playwright.sync_api import expect
from search_text import write_search_text

#: Text that shows that a snippet contains markup or the theme's controls.
UNREADABLE_PATTERN = r"\\[(\[a-z]|Show the|Download as|Contents|#$"


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["http", "file"])
def test_results_have_readable_snippets_and_open_at_the_highlighted_term(
    page, site_url, site_directory, scheme, viewport_width
):
    base_url = site_url if scheme == "http" else f"{site_directory.as_uri()}/"
    page.goto(f"{base_url}search.html?q=kernels")
    expect(page.locator("#search-results")).to_contain_text("Search finished")
    results = page.locator("#search-results li:has(p.context .highlighted)")
    expect(results.nth(3)).to_be_attached()
    for snippet in page.locator("p.context").all_inner_texts():
        assert not re.search(UNREADABLE_PATTERN, snippet)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    urls = results.locator("a").evaluate_all("links => links.map(link => link.href)")
    page.allows_errors = True  # navigation cancels the image requests that are still pending
    for url in urls[:2]:
        page.goto(url)
        match = page.locator(":target .highlighted:visible").first
        expect(match).to_be_in_viewport()
        expect(match).to_have_text(re.compile("kernel", re.IGNORECASE))
        expect(match).not_to_have_css("background-color", "rgba(0, 0, 0, 0)")


@pytest.mark.slow
def test_search_ranks_a_chapter_first_for_its_title(page, site_url, site_directory):
    chapter_path = next(site_directory.glob("chapters/10-*.html"))
    title = re.search(r"<h1>([^<]*)", chapter_path.read_text(encoding="utf-8"))[1]
    page.goto(f"{site_url}search.html?q={title}")
    first_result = page.locator("#search-results li a").first
    expect(first_result).to_have_attribute("href", re.compile(chapter_path.name))


@pytest.mark.slow
def test_highlighting_leaves_formulas_intact(page, site_url, find_page):
    page_path = find_page(r"\\sum")
    page.goto(f"{site_url}{page_path}?terms=sum+the")
    page.evaluate("MathJax.startup.promise")
    expect(page.locator("article .highlighted").first).to_be_attached()
    expect(page.locator("article .math:not(:has(mjx-math)), mjx-merror")).to_have_count(0)


def test_search_text_has_plain_formulas_and_no_controls(tmp_path):
    page_path = tmp_path / "page.html"
    page_path.write_text(
        r'<p>Sidebar</p><article><section id="a"><p class="downloads">Download</p>'
        r'<p>If <span class="math">\(\phi \le \frac{1}{n} \log x\)</span></p></section></article>'
    )
    write_search_text(tmp_path, [page_path])
    expected = r'{"page.html": [["prose", "a", "If \u03c6 \u2264 (1)/(n) log x"]]}'
    script = (tmp_path / "search_text.js").read_text()
    assert script == f"const SEARCH_PASSAGES = {expected};\n"
