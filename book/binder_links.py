"""Configure the button that opens a chapter's notebook on Binder."""

import os
import subprocess
from typing import Any

from book_paths import BOOK_DIRECTORY

#: The environment variable with the repository's URL, such as https://github.com/OWNER/NAME.
REPOSITORY_URL_VARIABLE = "MFIF_REPOSITORY"


def build_launch_settings() -> dict[str, Any]:
    """Build Jupyter Book's settings for a Binder button that opens the current commit.

    Returns:
        Top-level entries for `_config.yml`. There are none unless `MFIF_REPOSITORY` is set.

    Raises:
        subprocess.CalledProcessError: The variable is set, but the book is not in a git checkout.
    """
    repository_url = os.environ.get(REPOSITORY_URL_VARIABLE, "")
    repository_url = repository_url.rstrip("/").removesuffix(".git")
    if not repository_url:
        return {}
    command = ["git", "-C", str(BOOK_DIRECTORY), "rev-parse", "HEAD"]
    commit = subprocess.check_output(command, text=True).strip()
    return {
        "repository": {"url": repository_url, "branch": commit},
        "launch_buttons": {
            "binderhub_url": "https://mybinder.org",
            "notebook_interface": "jupyterlab",
        },
    }


def link_source_notebooks(html: str) -> str:
    """Point Binder links at `notebooks/`, since the executed copies are not in the repository.

    Args:
        html: A page as Sphinx wrote it.

    Returns:
        The page with the `urlpath` of each Binder link replaced.
    """
    html = html.replace("urlpath=lab/tree/chapters/", "urlpath=lab/tree/notebooks/")
    return html.replace("urlpath=lab/tree/index.ipynb", "urlpath=lab/tree/notebooks/00-index.ipynb")
