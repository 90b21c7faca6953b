"""Edit the HTML pages after Sphinx has written them."""

import base64
import hashlib
import mimetypes
import re
from pathlib import Path

from binder_links import link_source_notebooks
from search_text import write_search_text

#: Jupyter Book always loads Thebe, which this book does not use, and declares its URL twice.
THEBE_SCRIPT_PATTERN = r"<script[^>]*(?:>const THEBE_JS_URL|sphinx-thebe\.js)[^<]*</script>"
#: The text of a bibliography link to a Google Scholar query.
SCHOLAR_LINK_TEXT_PATTERN = r">https://scholar\.google[^<]*</a>"
#: The source of an embedded image. The groups are the MIME type and the base64.
EMBEDDED_IMAGE_PATTERN = r'src="data:([\w/-]+);base64,([^"]*)"'
#: The attributes of a download link. The groups are the file's stem, its extension and the base64.
EMBEDDED_DOWNLOAD_PATTERN = r'download="([\w-]+)\.(\w+)" href="data:[\w/-]+;base64,([^"]*)"'
#: An extracted image is named by this many hexadecimal digits of its SHA-256.
FILE_NAME_DIGIT_COUNT = 16


def postprocess_site(site_directory: Path) -> None:
    """Remove unused scripts, correct links, move embedded data into files, and index the text.

    Args:
        site_directory: The rendered HTML site, which is modified in place. Pages that were
            already processed are not written again.
    """
    file_directory = site_directory / "_files"
    file_directory.mkdir(exist_ok=True)
    page_paths = sorted([*site_directory.glob("*.html"), *site_directory.glob("chapters/*.html")])
    for page_path in page_paths:
        original_html = page_path.read_text(encoding="utf-8")
        html = re.sub(THEBE_SCRIPT_PATTERN, "", original_html)
        html = re.sub(SCHOLAR_LINK_TEXT_PATTERN, ">search by title</a>", html)
        html = link_source_notebooks(html)
        html = _extract_images(html, page_path, file_directory)
        html = _extract_downloads(html, page_path, file_directory)
        if html != original_html:
            page_path.write_text(html, encoding="utf-8")
    write_search_text(site_directory, page_paths)


def _extract_images(html: str, page_path: Path, file_directory: Path) -> str:
    """Replace each embedded image by a link to a file, which a browser fetches only when needed."""

    def extract_image(match: re.Match[str]) -> str:
        mime_type, base64_text = match.groups()
        content = base64.b64decode(base64_text)
        stem = hashlib.sha256(content).hexdigest()[:FILE_NAME_DIGIT_COUNT]
        extension = mimetypes.guess_extension(mime_type) or ""
        url = _write_linked_file(file_directory / (stem + extension), content, page_path)
        return f'loading="lazy" src="{url}"'

    return re.sub(EMBEDDED_IMAGE_PATTERN, extract_image, html)


def _extract_downloads(html: str, page_path: Path, file_directory: Path) -> str:
    """Replace each embedded download by a link to a file whose name is unique in the book.

    The name starts with the chapter's number. If it recurs on the page, it ends in a counter.
    """
    chapter_number = page_path.stem.split("-")[0]
    used_names: set[str] = set()

    def extract_download(match: re.Match[str]) -> str:
        stem, extension, base64_text = match.groups()
        file_name = f"{chapter_number}-{stem}.{extension}"
        counter = 1
        while file_name in used_names:
            counter += 1
            file_name = f"{chapter_number}-{stem}-part-{counter}.{extension}"
        used_names.add(file_name)
        content = base64.b64decode(base64_text)
        url = _write_linked_file(file_directory / file_name, content, page_path)
        return f'download="{file_name}" href="{url}"'

    return re.sub(EMBEDDED_DOWNLOAD_PATTERN, extract_download, html)


def _write_linked_file(file_path: Path, content: bytes, page_path: Path) -> str:
    """Write `content` to `file_path`, and return its URL relative to `page_path`."""
    file_path.write_bytes(content)
    return file_path.relative_to(page_path.parent, walk_up=True).as_posix()
