"""The comparison slider, the carousel and the lightbox of the built book, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

#: Patterns in the HTML of a page that has each kind of viewer.
COMPARISON_PATTERN = r'class="viewer compare"'
SLIDER_CAROUSEL_PATTERN = r'<input type="range"[^>]* max='
BUTTON_CAROUSEL_PATTERN = r'<input type="radio"'
SLIDER_CAROUSEL_SELECTOR = ".flip:has(input[type=range])"


def center_in_viewport(locator):
    locator.evaluate("element => element.scrollIntoView({block: 'center', behavior: 'instant'})")
    return locator.bounding_box()


def test_comparison_divider_follows_drag_and_slider(page, site_url, find_page, viewport_width):
    page.goto(site_url + find_page(COMPARISON_PATTERN))
    viewer = page.locator(".compare").first
    image_area = viewer.locator(".wipe")
    image_area.hover()
    box = image_area.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + box["height"] / 2)
    page.mouse.up()
    expect(viewer.locator("input")).to_have_value("20")
    expect(viewer.locator("img").last).to_have_css("clip-path", re.compile("20%"))
    viewer.locator("input").press("End")
    expect(viewer.locator("img").last).to_have_css("clip-path", re.compile("100%"))


@pytest.mark.parametrize("viewport_width", [360])
@pytest.mark.parametrize(
    ("pattern", "selector"),
    [
        (COMPARISON_PATTERN, ".wipe"),
        (COMPARISON_PATTERN, ".compare input"),
        (SLIDER_CAROUSEL_PATTERN, ".flip input[type=range]"),
    ],
)
def test_slider_ignores_vertical_swipe_and_follows_horizontal_swipe_and_tap(
    page, site_url, find_page, swipe, pattern, selector, viewport_width
):
    page.goto(site_url + find_page(pattern))
    slider = page.locator(".viewer", has=page.locator(selector.split()[-1])).locator("input").first
    target = page.locator(selector).first
    box = center_in_viewport(target)
    initial_value = slider.input_value()
    initial_offset = page.evaluate("scrollY")
    swipe(box["x"] + 0.8 * box["width"], box["y"] + box["height"] / 2, 10, -200)
    assert page.evaluate("scrollY") > initial_offset + 100
    assert slider.input_value() == initial_value

    box = center_in_viewport(target)
    y = box["y"] + box["height"] / 2
    swipe(box["x"] + box["width"] / 2, y, box["width"] / 2, 10)
    expect(slider).to_have_value(slider.get_attribute("max") or "100")
    page.touchscreen.tap(box["x"] + box["width"] / 4, y)
    maximum = int(slider.get_attribute("max") or "100")
    assert int(slider.input_value()) == pytest.approx(maximum / 4, abs=0.5)


def test_carousel_loads_every_frame_before_it_is_selected(
    page, site_url, find_page, viewport_width
):
    page.goto(site_url + find_page(SLIDER_CAROUSEL_PATTERN))
    viewer = page.locator(SLIDER_CAROUSEL_SELECTOR).first
    center_in_viewport(viewer)
    for image in viewer.locator("img").all():
        expect(image).not_to_have_js_property("naturalWidth", 0)
    expect(viewer.locator("img:visible")).to_have_count(1)


def test_carousel_keeps_current_frame_until_selected_frame_has_loaded(
    page, site_url, find_page, viewport_width
):
    page.goto(site_url + find_page(SLIDER_CAROUSEL_PATTERN))
    viewer = page.locator(SLIDER_CAROUSEL_SELECTOR).first
    images = viewer.locator("img")
    center_in_viewport(viewer)
    delayed_routes = []
    page.route("**/*?delayed", lambda route: delayed_routes.append(route))
    with page.expect_request("**/*?delayed"):
        images.nth(1).evaluate("image => { image.src += '?delayed'; }")
        viewer.locator("input").fill("1")
    page.wait_for_timeout(100)
    expect(images.first).to_be_visible()
    delayed_routes[0].continue_()
    expect(images.nth(1)).to_be_visible()
    expect(images.first).to_be_hidden()


@pytest.mark.parametrize("pattern", [SLIDER_CAROUSEL_PATTERN, BUTTON_CAROUSEL_PATTERN])
def test_carousel_control_selects_image_and_matches_it_after_back_navigation(
    page, site_url, find_page, pattern
):
    page.allows_errors = True  # navigation cancels the image requests that are still pending
    page.goto(site_url + find_page(pattern))
    viewer = page.locator(".flip").first
    control = viewer.locator("input[type=range], input:checked")
    control.press("ArrowUp" if pattern == SLIDER_CAROUSEL_PATTERN else "ArrowDown")
    expect(viewer.locator("img").nth(1)).to_be_visible()
    expect(viewer.locator("img:visible")).to_have_count(1)

    page.goto(f"{site_url}data.html")
    page.go_back()
    expect(viewer.locator("img").nth(int(control.input_value()))).to_be_visible()


def test_lightbox_enlarges_image_advances_and_closes(page, site_url, find_page, viewport_width):
    page.goto(site_url + find_page('class="gallery"'))
    images = page.locator(".gallery img")
    images.first.click()
    assert page.locator("dialog.enlarged img").bounding_box()["width"] > viewport_width - 10
    page.keyboard.press("ArrowRight")
    expect(page.locator("dialog.enlarged span")).to_have_text(images.nth(1).get_attribute("alt"))
    page.get_by_role("button", name="Close").click()
    expect(page.locator("dialog.enlarged")).to_have_count(0)
