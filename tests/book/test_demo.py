"""The demo page in Chromium, rendered in the book's theme without the other pages.

ONNX Runtime is served from its npm package, in place of the CDN.
"""

import base64
import io
import re
import shutil
import subprocess
import sys
import tarfile

import cv2
import numpy as np
import pytest
from book_paths import BOOK_DIRECTORY
from demo_assets import write_demo_assets
from PIL import ExifTags, Image, PngImagePlugin
from playwright.sync_api import expect

from mfif_core import fuse
from mfif_core.metrics.truth import psnr
from mfif_experiments.render import builtin
from mfif_stack.io.reading import read_image
from mfif_stack.io.stack import read_stack

pytestmark = pytest.mark.slow

LOADING_SCRIPT_PATH = BOOK_DIRECTORY / "extra" / "demo" / "loading.js"
RUNTIME_URL = re.search(r'RUNTIME_URL = "(.*)"', LOADING_SCRIPT_PATH.read_text())[1]
FUSION_TIMEOUT_MILLISECONDS = 90_000
#: The minimum width and height of a touch target, from WCAG's criterion 2.5.5.
MIN_TARGET_PIXELS = 44
#: The widths of a desktop window and of a small phone, in pixels.
VIEWPORT_WIDTHS = (1280, 360)
SPHINX_CONFIG = """
root_doc = "demo"
extensions = ["myst_parser"]
html_theme = "sphinx_book_theme"
html_static_path = ["_static"]
html_extra_path = ["extra"]
html_css_files = ["book.css"]
html_js_files = ["book.js"]
html_context = {"default_mode": "auto"}
suppress_warnings = ["myst.xref_missing"]
"""


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory, runtime_directory):
    """A site whose only page is the demo. It replaces the built book of `conftest.py`."""
    source_directory = tmp_path_factory.mktemp("demo")
    shutil.copy(BOOK_DIRECTORY / "demo.md", source_directory)
    for name in ("_static", "extra"):
        shutil.copytree(BOOK_DIRECTORY / name, source_directory / name)
    write_demo_assets(source_directory / "extra" / "demo" / "assets.js")
    (source_directory / "conf.py").write_text(SPHINX_CONFIG)
    output_directory = tmp_path_factory.mktemp("html")
    command = [sys.executable, "-m", "sphinx", "-q", source_directory, output_directory]
    subprocess.run(command, check=True)
    (output_directory / "runtime").symlink_to(runtime_directory)
    return output_directory


@pytest.fixture(scope="module")
def runtime_directory(tmp_path_factory):
    """The files that the CDN serves below `RUNTIME_URL`."""
    directory = tmp_path_factory.mktemp("npm")
    package_specifier = RUNTIME_URL.split("/")[-3]
    subprocess.run(["npm", "pack", "-s", package_specifier], cwd=directory, check=True)
    archive_path = next(directory.glob("*.tgz"))
    with tarfile.open(archive_path) as archive:
        archive.extractall(directory, filter="data")
    return directory / "package" / "dist"


def open_demo(page, site_url):
    """Open the demo with a local `RUNTIME_URL`, since Playwright relays large responses slowly."""
    script = LOADING_SCRIPT_PATH.read_text().replace(RUNTIME_URL, f"{site_url}runtime/")
    page.route("**/loading.js", lambda route: route.fulfill(body=script))
    page.goto(f"{site_url}demo.html")


def set_viewport_width(page, width):
    page.set_viewport_size({"width": width, "height": 800})


@pytest.fixture
def fresh_page(page, site_url):
    """The demo before it has downloaded the runtime."""
    open_demo(page, site_url)
    return page


@pytest.fixture(scope="module")
def shared_page(browser, site_url):
    """One page for many tests, because starting the runtime takes longer than most of them."""
    page = browser.new_page()
    open_demo(page, site_url)
    yield page
    page.close()


@pytest.fixture
def demo_page(shared_page):
    """The demo without a stack. The test fails on an uncaught exception in the page."""
    errors = []

    def record_error(error):
        errors.append(error)

    shared_page.on("pageerror", record_error)
    shared_page.get_by_role("button", name="Start again").click()
    default_limits = shared_page.evaluate("LIMITS")
    yield shared_page
    shared_page.evaluate("limits => Object.assign(LIMITS, limits)", default_limits)
    shared_page.remove_listener("pageerror", record_error)
    assert not errors


@pytest.fixture(params=VIEWPORT_WIDTHS)
def sized_page(demo_page, request):
    """`demo_page` at each of `VIEWPORT_WIDTHS`."""
    set_viewport_width(demo_page, request.param)
    return demo_page


def encode_image_file(name, image, image_format, **options):
    """Return an array as a file for Playwright's `set_input_files`. `options` are Pillow's."""
    stream = io.BytesIO()
    Image.fromarray(image).save(stream, image_format, **options)
    return {"name": name, "mimeType": f"image/{image_format}", "buffer": stream.getvalue()}


def build_png_file(name, image):
    return encode_image_file(name, image, "png", compress_level=1)


def build_frame_files(frames, prefix=""):
    return [build_png_file(f"{prefix}{index}.png", frame) for index, frame in enumerate(frames)]


def write_files(directory, files):
    directory.mkdir(exist_ok=True)
    for file in files:
        (directory / file["name"]).write_bytes(file["buffer"])
    return [directory / file["name"] for file in files]


def fuse_files_in_library(directory, files):
    paths = write_files(directory, files)
    return fuse(read_stack(paths)).image


def drop_paths(demo_page, paths, selector="#demo-drop"):
    """Drag files or directories from the operating system onto an element."""
    target = demo_page.locator(selector).first
    target.evaluate("element => element.scrollIntoView({block: 'center', behavior: 'instant'})")
    box = target.bounding_box()
    session = demo_page.context.new_cdp_session(demo_page)
    drag_data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        event = {"type": event_type, "x": box["x"] + 8, "y": box["y"] + 8, "data": drag_data}
        session.send("Input.dispatchDragEvent", event)


def hold_runtime_download(demo_page):
    """Leave the request for the runtime unanswered, and return a function that releases it."""
    routes = []
    demo_page.route("**/*.wasm", lambda route: routes.append(route), times=1)

    def release_download():
        while not routes:
            demo_page.wait_for_timeout(10)
        routes[0].fallback()

    return release_download


def wait_until_idle(demo_page):
    drop_area = demo_page.locator("#demo-drop")
    expect(drop_area).to_have_attribute("aria-busy", "false", timeout=FUSION_TIMEOUT_MILLISECONDS)


def wait_for_status(demo_page, expected_text):
    """Wait until the queue is empty, and assert that the status or an error has the text."""
    wait_until_idle(demo_page)
    expect(demo_page.locator("#demo-drop")).to_contain_text(expected_text)


def assert_frame_names(demo_page, expected_names):
    expect(demo_page.locator("#demo-frames button")).to_have_text(expected_names)


def read_saved_image(demo_page):
    with demo_page.expect_download() as download:
        demo_page.get_by_role("link", name="Save the fused image").click()
    return read_image(download.value.path())


def submit_files(demo_page, files, expected_status):
    demo_page.set_input_files("#demo-files", files)
    wait_for_status(demo_page, expected_status)


def read_canvas(demo_page, name):
    """Return the RGB pixels of the canvas with the id `demo-NAME`."""
    data_url = demo_page.evaluate(f"document.getElementById('demo-{name}').toDataURL()")
    png = base64.b64decode(data_url.partition(",")[2])
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR_RGB)


def fuse_in_browser(demo_page, frames):
    files = build_frame_files(frames, prefix="f")
    files.sort(key=lambda file: file["name"])  # f10 precedes f2, which the demo must correct
    submit_files(demo_page, files, f"Fused {len(frames)} frames")
    return read_canvas(demo_page, "fused")


@pytest.mark.parametrize(
    ("frame_count", "size"), [(2, (333, 250)), (5, (200, 161)), (12, (320, 240))]
)
def test_demo_matches_library_on_static_stack(demo_page, frame_count, size):
    frames = builtin.scene(3, frame_count, size).frames
    fused_image = fuse_in_browser(demo_page, frames)
    assert psnr(fused_image, fuse(frames).image) > 42

    expect(demo_page.locator("#demo-motion-warning")).to_be_hidden()
    saved_image = read_saved_image(demo_page)
    np.testing.assert_array_equal(saved_image[..., :3], fused_image)

    frame_buttons = demo_page.locator("#demo-frames button")
    expect(frame_buttons).to_have_count(frame_count)
    frame_buttons.first.click()
    np.testing.assert_array_equal(read_canvas(demo_page, "before"), frames[0])


@pytest.mark.parametrize(("seed", "frame_count"), [(1, 2), (2, 5), (3, 9)])
def test_demo_aligns_moving_stack_nearly_as_well_as_library(demo_page, seed, frame_count):
    size = (480, 360)
    scene = builtin.scene(seed, frame_count, size, moving=True)
    library_result = fuse(scene.frames)
    reference_transform = scene.transforms[library_result.reference]
    ground_truth = cv2.warpAffine(scene.sharp, reference_transform, size, flags=cv2.INTER_LANCZOS4)

    def compute_interior_psnr(image):
        interior = np.s_[20:-20, 20:-20]
        return psnr(image[interior], ground_truth[interior])

    demo_psnr = compute_interior_psnr(fuse_in_browser(demo_page, scene.frames))
    library_psnr = compute_interior_psnr(library_result.image)
    unaligned_psnr = compute_interior_psnr(fuse(scene.frames, align=False).image)
    assert demo_psnr > unaligned_psnr + 2
    assert demo_psnr > library_psnr - 1.5
    expect(demo_page.locator("#demo-motion-warning")).to_be_hidden()


def test_demo_fuses_example_when_opened_from_disk(page, site_directory, runtime_directory):
    def serve_runtime_file(route):
        path = runtime_directory / route.request.url.removeprefix(RUNTIME_URL)
        route.fulfill(path=path, headers={"Access-Control-Allow-Origin": "*"})

    page.route(f"{RUNTIME_URL}*", serve_runtime_file)
    page.goto((site_directory / "demo.html").as_uri())
    page.get_by_role("button", name="Use an example").click()
    status = page.locator("#demo-status")
    expect(status).to_have_text("Fused 5 frames of 720×450.", timeout=FUSION_TIMEOUT_MILLISECONDS)
    expect(page.locator("#demo-motion-warning")).to_be_hidden()


def test_demo_adds_single_files_and_keeps_result_after_rejected_input(demo_page, scene):
    first_file, second_file, third_file = build_frame_files(scene.frames)
    submit_files(demo_page, [first_file], "0.png is the first frame")
    submit_files(demo_page, [third_file], "Fused 2 frames")
    expected_image = read_canvas(demo_page, "fused")

    unrelated_image = builtin.load_photograph("astronaut")[:160, 100:300]
    narrow_file = build_png_file("b<b>bold.png", unrelated_image[:, :48])
    oversized_file = build_png_file("a.png", np.zeros((8200, 8000), np.uint8))
    rejected_inputs = [
        ([build_png_file("x.png", unrelated_image)], "x.png cannot be aligned with 2.png"),
        ([first_file] * 31, "not 31."),
        ([narrow_file], "b<b>bold.png is 48×160, but 0.png is 200×160."),
        ([first_file | {"name": "b.txt", "buffer": b"text"}], "b.txt is not a valid"),
        ([first_file | {"name": "z.tif"}], "Use the command"),
        ([first_file | {"name": "IMG.HEIC"}], "like IMG.HEIC"),
        ([oversized_file] * 2, "to 64 megapixels"),
    ]
    for files, expected_status in rejected_inputs:
        submit_files(demo_page, files, expected_status)
        expect(demo_page.locator("#demo-fused")).to_be_visible()
    np.testing.assert_array_equal(read_canvas(demo_page, "fused"), expected_image)
    submit_files(demo_page, [second_file], "Fused 3 frames")


def test_demo_downsamples_large_frames_to_one_megapixel(demo_page):
    image = np.zeros((6144, 8160), np.uint8)
    files = [build_png_file(name, image) for name in ("a.png", "b.png")]
    submit_files(demo_page, files, "downsampled to 1152×867.")


def test_demo_accepts_dropped_directory(demo_page, stack_directory):
    (stack_directory / "notes.txt").write_text("not an image")
    drop_paths(demo_page, [stack_directory])
    wait_for_status(demo_page, "Fused 3 frames")


@pytest.mark.parametrize("failure_mode", ["aborted", "stalled"])
def test_demo_retries_failed_download(fresh_page, scene, failure_mode):
    def fail_request(route):
        if failure_mode == "aborted":  # otherwise the request is never answered
            route.abort()

    fresh_page.allows_errors = True
    fresh_page.evaluate("LIMITS.idleTimeoutMilliseconds = 1000")
    fresh_page.route("**/*.wasm", fail_request, times=1)
    submit_files(fresh_page, build_frame_files(scene.frames), "could not be downloaded")
    fresh_page.evaluate("LIMITS.idleTimeoutMilliseconds = 20000")
    fresh_page.get_by_role("button", name="Try again").click()
    wait_for_status(fresh_page, "Fused 3 frames")


def test_demo_keeps_files_of_failed_download_for_next_selection(fresh_page, scene):
    first_file, second_file, third_file = build_frame_files(scene.frames)
    fresh_page.allows_errors = True
    fresh_page.route("**/*.wasm", lambda route: route.abort(), times=1)
    submit_files(fresh_page, [first_file, second_file], "could not be downloaded")
    submit_files(fresh_page, [third_file], "Fused 3 frames")
    expect(fresh_page.locator("#demo-errors")).to_be_empty()


@pytest.mark.parametrize("viewport_width", VIEWPORT_WIDTHS)
def test_demo_queues_files_that_arrive_while_it_is_busy(fresh_page, tmp_path, viewport_width):
    set_viewport_width(fresh_page, viewport_width)
    frames = builtin.scene(7, 5, (128, 96)).frames
    files = build_frame_files(frames)
    paths = write_files(tmp_path, files)
    invalid_path = tmp_path / "notes.png"
    invalid_path.write_text("not an image")

    release_download = hold_runtime_download(fresh_page)
    drop_paths(fresh_page, paths[:2])
    drop_paths(fresh_page, [paths[2]])
    drop_paths(fresh_page, [invalid_path])
    drop_paths(fresh_page, [paths[3]], selector="article h1")  # outside the drop area
    with fresh_page.expect_file_chooser() as chooser:
        fresh_page.get_by_role("button", name="Choose files").click()
    chooser.value.set_files(files[4])
    expect(fresh_page.locator("#demo-queue")).to_contain_text("4 more selections")
    release_download()

    wait_for_status(fresh_page, "Fused 5 frames")
    assert_frame_names(fresh_page, [path.name for path in paths])
    expect(fresh_page.locator("#demo-errors")).to_contain_text("notes.png is not a valid")
    expect(fresh_page.locator("#demo-queue")).to_be_empty()


def test_demo_reset_cancels_running_and_queued_selections(fresh_page, scene):
    first_file, second_file, third_file = build_frame_files(scene.frames)
    fresh_page.allows_errors = True  # the cancelled download is a failed request
    release_download = hold_runtime_download(fresh_page)
    with fresh_page.expect_request("**/*.wasm"):
        fresh_page.set_input_files("#demo-files", [first_file, second_file])
    fresh_page.get_by_role("button", name="Use an example").click()
    fresh_page.get_by_role("button", name="Start again").click()
    fresh_page.set_input_files("#demo-files", [third_file])
    release_download()
    wait_for_status(fresh_page, "2.png is the first frame")
    expect(fresh_page.locator("#demo-result")).to_be_hidden()
    expect(fresh_page.locator("#demo-errors")).to_be_empty()


def test_demo_keeps_different_files_with_same_name(sized_page, scene):
    files = [build_png_file("image.png", frame) for frame in scene.frames]
    expected_names = ["image.png", "image.png (2)", "image.png (3)"]
    submit_files(sized_page, files[:2], "Fused 2 frames")
    submit_files(sized_page, [files[2]], "Fused 3 frames")
    submit_files(sized_page, [files[1]], "image.png is already in the stack")
    assert_frame_names(sized_page, expected_names)
    for frame_index, frame in enumerate(scene.frames):
        sized_page.locator("#demo-frames button").nth(frame_index).click()
        np.testing.assert_array_equal(read_canvas(sized_page, "before"), frame)


def test_demo_starts_new_stack_after_example(sized_page, scene):
    first_file, second_file, _ = build_frame_files(scene.frames)
    sized_page.evaluate("LIMITS.workingPixels = 40000")  # downsample the example, to save time
    sized_page.get_by_role("button", name="Use an example").click()
    wait_for_status(sized_page, "Fused 5 frames")
    submit_files(sized_page, [first_file], "0.png is the first frame")
    expect(sized_page.locator("#demo-result")).to_be_hidden()
    submit_files(sized_page, [second_file], "Fused 2 frames")
    assert_frame_names(sized_page, ["0.png", "1.png"])


@pytest.fixture(scope="module")
def motion_stacks():
    """Three stacks of one scene: with parallax, with a moving subject, and with neither."""
    size = (256, 192)
    parallax_frames = builtin.scene(11, 4, size, moving=True, sway=2.5).frames
    rigid_frames = builtin.scene(11, 4, size, moving=True).frames
    subject_frames = []
    for frame_index, frame in enumerate(rigid_frames):
        subject_frame = frame.copy()
        subject_frame[:, :90] = np.roll(frame[:, :90], 2 * frame_index, axis=0)
        subject_frames.append(subject_frame)
    return parallax_frames, subject_frames, rigid_frames


def test_demo_recommends_command_only_for_local_motion(sized_page, motion_stacks):
    parallax_frames, subject_frames, rigid_frames = motion_stacks
    warning = sized_page.locator("#demo-motion-warning")
    for frames in (parallax_frames, subject_frames):
        fuse_in_browser(sized_page, frames)
        expect(warning).to_be_visible()
        expect(warning).to_contain_text("needs the command mfif fuse")
    fuse_in_browser(sized_page, rigid_frames)
    expect(warning).to_be_hidden()


def build_oriented_file(name, image, container, orientation):
    """Return a file that stores `image` with an EXIF orientation, in the given kind of chunk."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif.endian = "<" if orientation % 2 else ">"
    if container in ("webp", "png"):
        return encode_image_file(name, image, container, exif=exif, lossless=True)
    block = exif.tobytes()
    chunks = PngImagePlugin.PngInfo()
    if container == "png-trailing":
        file = encode_image_file(name, image, "png")
        stream = io.BytesIO()
        PngImagePlugin.putchunk(stream, b"eXIf", block.removeprefix(b"Exif\0\0"))
        end_offset = file["buffer"].rindex(b"IEND") - 4
        content = file["buffer"][:end_offset] + stream.getvalue() + file["buffer"][end_offset:]
        return file | {"buffer": content}
    text = f"\nexif\n{len(block):8}\n{block.hex()}\n"
    chunks.add_text("Raw profile type exif", text, zip=container == "png-compressed-text")
    return encode_image_file(name, image, "png", pnginfo=chunks)


def test_demo_decodes_every_orientation_like_library(demo_page, scene, tmp_path):
    image = scene.frames[0][:40, :56]
    script = """async bytes => {
        const { imageData } = await decodeFrame(new File([Uint8Array.from(bytes)], "frame"));
        drawImageData(getDemoElement("before"), imageData);
    }"""
    for container in ("webp", "png", "png-trailing", "png-text", "png-compressed-text"):
        for orientation in range(10):  # 0 and 9 are invalid
            file = build_oriented_file(f"{container}-{orientation}", image, container, orientation)
            (path,) = write_files(tmp_path, [file])
            expected_image = read_image(path)
            assert np.array_equal(expected_image, image) == (orientation in (0, 1, 9)), path.name
            demo_page.evaluate(script, list(file["buffer"]))
            decoded_image = read_canvas(demo_page, "before")
            np.testing.assert_array_equal(decoded_image, expected_image, err_msg=path.name)


def test_demo_fuses_oriented_webp_like_library(sized_page, scene, tmp_path):
    files = []
    for frame_index, frame in enumerate(scene.frames):
        files.append(build_oriented_file(f"{frame_index}.webp", frame, "webp", 6))
    expected_image = fuse_files_in_library(tmp_path, files)
    submit_files(sized_page, files, "Fused 3 frames of 160×200")
    assert psnr(read_saved_image(sized_page)[..., :3], expected_image) > 42


def add_transparency(frames):
    """Return RGBA frames with a hole in each, a hole in all, and a translucent band in all."""
    rgba_frames = []
    for frame_index, frame in enumerate(frames):
        alpha = np.full(frame.shape[:2], 255, np.uint8)
        alpha[15:70, 11 + 60 * frame_index : 60 + 60 * frame_index] = 0
        alpha[91:120, 75:130] = 0
        alpha[135:] = 128
        rgba_frames.append(np.dstack([frame, alpha]))
    return rgba_frames


@pytest.mark.parametrize("opaque_indices", [(), (0,), (1,)])
def test_demo_fuses_transparent_png_like_library(sized_page, scene, tmp_path, opaque_indices):
    frames = add_transparency(scene.frames)
    for frame_index in opaque_indices:
        frames[frame_index] = cv2.cvtColor(scene.frames[frame_index], cv2.COLOR_RGB2RGBA)
    files = build_frame_files(frames)
    expected_image = fuse_files_in_library(tmp_path, files)
    submit_files(sized_page, files, "Fused 3 frames")
    saved_image = read_saved_image(sized_page)

    np.testing.assert_array_equal(saved_image[..., 3] == 0, expected_image[..., 3] == 0)
    # Where two frames are almost equally sharp, the two programs may select different alpha values.
    has_equal_alpha = saved_image[..., 3] == expected_image[..., 3]
    assert has_equal_alpha.mean() > 0.99
    is_compared = has_equal_alpha & (expected_image[..., 3] > 0)
    saved_colors = saved_image[is_compared][None, :, :3]
    expected_colors = expected_image[is_compared][None, :, :3]
    assert psnr(saved_colors, expected_colors) > 42
    expect(sized_page.locator("#demo-motion-warning")).to_be_hidden()


def test_demo_fits_viewport_and_has_large_touch_targets(sized_page, motion_stacks):
    long_prefix = "PXL_20270108_143116123.RAW-01.COVER_focus_bracket_of_the_specimen_"
    files = build_frame_files(motion_stacks[0], prefix=long_prefix)
    submit_files(sized_page, files, "Fused 4 frames")
    submit_files(sized_page, [files[0] | {"name": f"{long_prefix}.tif"}], "Use the command")
    expect(sized_page.locator("#demo-motion-warning")).to_be_visible()

    assert sized_page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    article_box = sized_page.locator("article").bounding_box()
    for element in sized_page.locator(":is(#demo-drop, #demo-result) *:visible").all():
        box = element.bounding_box()
        assert box["x"] >= article_box["x"], element
        assert box["x"] + box["width"] <= article_box["x"] + article_box["width"], element
    targets = sized_page.locator(":is(#demo-drop, #demo-result) :is(button, input, [download])")
    visible_targets = targets.filter(visible=True).all()
    assert len(visible_targets) == 9  # three controls, the slider, Save and four frames
    for target in visible_targets:
        box = target.bounding_box()
        assert min(box["width"], box["height"]) >= MIN_TARGET_PIXELS, target


def test_demo_ignores_transparent_regions_in_alignment(demo_page):
    frames = builtin.scene(2, 3, (256, 192), moving=True).frames
    expected_image = fuse_in_browser(demo_page, frames)
    rgba_frames = [cv2.cvtColor(frame, cv2.COLOR_RGB2RGBA) for frame in frames]
    rgba_frames[0][:, :70] = 0
    rgba_frames[2][:50] = 0
    fused_image = fuse_in_browser(demo_page, rgba_frames)
    opaque_region = np.s_[80:-10, 100:-10]
    assert psnr(fused_image[opaque_region], expected_image[opaque_region]) > 42
    expect(demo_page.locator("#demo-motion-warning")).to_be_hidden()
