"""Fixtures that serve the built book on localhost and open it in Chromium."""

import functools
import re
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from book_paths import BOOK_DIRECTORY, get_site_directory
from playwright.sync_api import sync_playwright

PHONE_WIDTH_PIXELS = 360
DESKTOP_WIDTH_PIXELS = 1280
VIEWPORT_HEIGHT_PIXELS = 800


class SilentRequestHandler(SimpleHTTPRequestHandler):
    """Serves files without logging each request to stderr."""

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def site_directory():
    """The HTML that `make book` wrote."""
    return get_site_directory(BOOK_DIRECTORY)


@pytest.fixture(scope="session")
def find_page(site_directory):
    """A function that returns the path of the first chapter whose HTML matches a pattern."""

    def find_first_match(pattern):
        for path in sorted(site_directory.glob("chapters/*.html")):
            if re.search(pattern, path.read_text(encoding="utf-8")):
                return f"chapters/{path.name}"
        pytest.fail(f"No chapter matches {pattern!r}")

    return find_first_match


@pytest.fixture(scope="module")
def site_url(site_directory):
    """The URL of `site_directory`, with a trailing slash."""
    handler = functools.partial(SilentRequestHandler, directory=site_directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    executable_path = shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture(params=[DESKTOP_WIDTH_PIXELS, PHONE_WIDTH_PIXELS])
def viewport_width(request):
    """Runs a test at both widths. `page` then has that width and a touch screen if it is narrow."""
    return request.param


@pytest.fixture
def page(request, browser, site_url):
    """A page that cannot reach any other site. It is phone-sized without `viewport_width`.

    The test fails on a logged error, a failed request or a request other than GET, unless it sets
    `page.allows_errors`.
    """
    errors = []

    def is_external_url(url):
        return url.startswith("http") and not url.startswith(site_url)

    def check_console_message(message):
        if message.type == "error":
            errors.append(message.text)

    def check_request(http_request):
        if http_request.method != "GET":
            errors.append(http_request.url)

    def check_response(response):
        if response.status >= 400:
            errors.append(response.url)

    width = PHONE_WIDTH_PIXELS
    has_touch = False
    if "viewport_width" in request.fixturenames:
        width = request.getfixturevalue("viewport_width")
        has_touch = width < DESKTOP_WIDTH_PIXELS
    viewport = {"width": width, "height": VIEWPORT_HEIGHT_PIXELS}
    page = browser.new_page(viewport=viewport, has_touch=has_touch)
    page.allows_errors = False
    page.route(is_external_url, lambda route: route.abort())
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", check_console_message)
    page.on("requestfailed", lambda http_request: errors.append(http_request.url))
    page.on("request", check_request)
    page.on("response", check_response)
    yield page
    # Copied first, because closing the page cancels its pending requests.
    unexpected_errors = [] if page.allows_errors else errors.copy()
    page.close()
    assert not unexpected_errors


@pytest.fixture
def swipe(page):
    """A function that drags a finger from (x, y) by (x_distance, y_distance), in CSS pixels."""
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    step_count = 6

    def dispatch_swipe(x, y, x_distance, y_distance):
        for step in range(step_count + 1):
            fraction = step / step_count
            point = {"x": x + fraction * x_distance, "y": y + fraction * y_distance}
            event = {"type": "touchMove" if step else "touchStart", "touchPoints": [point]}
            session.send("Input.dispatchTouchEvent", event)
        # Without a pause the page would keep scrolling, and the next touch would only stop it.
        page.wait_for_timeout(150)
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    return dispatch_swipe
