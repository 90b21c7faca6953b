"""Write the text of every page to a script, from which `_static/search.js` takes its snippets.

Sphinx makes snippets by fetching each page, which fails in a book that is opened from disk, and it
includes the navigation and the code in them.
"""

import json
import re
from collections.abc import Iterable, Iterator
from html.entities import html5
from pathlib import Path

from bs4 import BeautifulSoup, SoupStrainer

SCRIPT_NAME = "search_text.js"
#: The elements that are no part of a page's text.
EXCLUDED_SELECTOR = ".headerlink, .caption-number, .downloads, .onlyprint, summary, script, style"
#: The elements whose text is one passage, by kind. A snippet prefers the earlier kinds.
PASSAGE_SELECTORS = {
    "prose": "p:not(td p, th p), li:not(:has(p))",
    "label": "h1, h2, h3, h4, dt, tr, .gallery span",
    "code": "pre",
}
#: The TeX commands that are words, and that HTML has no entity for.
OPERATOR_NAMES = ("log", "ln", "exp", "max", "min", "sin", "cos", "arg")


def write_search_text(site_directory: Path, page_paths: Iterable[Path]) -> None:
    """Write `SCRIPT_NAME`, which defines `SEARCH_PASSAGES`.

    It maps the path of each page to its passages, as (kind, section anchor, text).

    Args:
        site_directory: The rendered HTML site.
        page_paths: The HTML files in it.
    """
    passages = {}
    for page_path in page_paths:
        relative_path = page_path.relative_to(site_directory).as_posix()
        passages[relative_path] = list(_iter_passages(page_path.read_text(encoding="utf-8")))
    script = f"const SEARCH_PASSAGES = {json.dumps(passages)};\n"
    (site_directory / SCRIPT_NAME).write_text(script, encoding="utf-8")


def _iter_passages(html: str) -> Iterator[tuple[str, str, str]]:
    """Yield the kind, the section anchor and the plain text of each passage of a page."""
    article = BeautifulSoup(html, "html.parser", parse_only=SoupStrainer("article"))
    for element in article.select(EXCLUDED_SELECTOR):
        element.extract()
    for element in article.select(".math"):
        element.string = _convert_tex_to_text(element.get_text())
    for kind, selector in PASSAGE_SELECTORS.items():
        for element in article.select(selector):
            section = element.find_parent("section")
            anchor = str(section.get("id", "")) if section else ""
            yield kind, anchor, " ".join(element.get_text().split())


def _convert_tex_to_text(tex: str) -> str:
    """Approximate a formula in plain text: symbols replace commands, and braces are dropped."""

    def convert_command(match: re.Match[str]) -> str:
        name = match[1]
        return name if name in OPERATOR_NAMES else html5.get(f"{name};", "")

    tex = re.sub(r"\\tilde *", "", tex)  # HTML's tilde is a spacing character
    tex = re.sub(r"\\[tdc]?frac\{([^{}]*)\}\{([^{}]*)\}", r"(\1)/(\2)", tex)
    text = re.sub(r"\\([A-Za-z]+|.)", convert_command, tex)
    return re.sub(r"[{}]", "", text)
