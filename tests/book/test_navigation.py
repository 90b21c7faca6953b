"""The sidebars of the built book, which are drawers on a narrow screen, in Chromium."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

MIN_TARGET_SIZE_PIXELS = 44
#: The sign of the x direction in which each drawer leaves the screen.
CLOSING_DIRECTIONS = {"primary": -1, "secondary": 1}


@pytest.fixture
def open_drawer(page, site_url):
    """A function that opens a drawer by touch, on a page far down the table of contents."""
    page.goto(f"{site_url}api.html")

    def tap_toggle(sidebar):
        toggle = page.locator(f".bd-header-article .{sidebar}-toggle")
        assert toggle.bounding_box()["width"] >= MIN_TARGET_SIZE_PIXELS
        toggle.tap()
        drawer = page.locator("dialog[open]")
        expect(drawer.get_by_role("button", name="Close")).to_be_in_viewport(ratio=1)
        return drawer

    return tap_toggle


@pytest.mark.parametrize("viewport_width", [360, 900])
def test_drawer_shows_current_page_and_has_large_links(open_drawer, viewport_width):
    drawer = open_drawer("primary")
    expect(drawer.locator("a.current")).to_be_in_viewport()
    heights = drawer.locator("li > a").evaluate_all("links => links.map(a => a.offsetHeight)")
    assert min(heights) >= MIN_TARGET_SIZE_PIXELS


@pytest.mark.parametrize("viewport_width", [360])
@pytest.mark.parametrize("sidebar", CLOSING_DIRECTIONS)
def test_drawer_closes_by_button_or_outward_swipe_and_blocks_page_scrolling(
    page, open_drawer, swipe, sidebar, viewport_width
):
    drawer = open_drawer(sidebar)
    drawer.get_by_role("button", name="Close").tap()
    expect(drawer).to_have_count(0)

    open_drawer(sidebar)
    direction = CLOSING_DIRECTIONS[sidebar]
    backdrop_x = viewport_width / 2 - 160 * direction
    swipe(backdrop_x, 600, 0, -300)
    swipe(viewport_width / 2, 400, -100 * direction, 0)
    expect(drawer).to_have_count(1)
    assert page.evaluate("scrollY") == 0
    swipe(viewport_width / 2, 400, 100 * direction, 0)
    expect(drawer).to_have_count(0)


@pytest.mark.parametrize("viewport_width", [360])
def test_section_link_closes_drawer_and_scrolls_to_section(page, open_drawer, viewport_width):
    drawer = open_drawer("secondary")
    expect(drawer.locator("li > a:not(:visible)")).to_have_count(0)
    drawer.locator(".toc-h2 > a").last.tap()
    expect(drawer).to_have_count(0)
    expect(page.locator("article h2").last).to_be_in_viewport()


@pytest.mark.parametrize("viewport_width", [1280])
def test_sidebar_button_hides_sidebar_on_wide_screen(page, site_url, viewport_width):
    page.goto(f"{site_url}api.html")
    expect(page.locator(".drawer-close:visible")).to_have_count(0)
    page.locator(".bd-header-article .primary-toggle").click()
    expect(page.locator("#pst-primary-sidebar")).to_be_hidden()
