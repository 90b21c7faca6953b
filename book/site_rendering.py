"""Render a book directory whose notebooks are already executed to an HTML site."""

import shutil
import subprocess
import sys
from pathlib import Path

from binder_links import build_launch_settings
from book_paths import BOOK_DIRECTORY, get_site_directory


def render_site(book_directory: Path) -> None:
    """Write the demo's assets, run Jupyter Book with warnings as errors, and postprocess the HTML.

    Args:
        book_directory: The directory with `_config.yml`, `_toc.yml` and the pages.

    Raises:
        subprocess.CalledProcessError: Sphinx failed or warned. `_build` is then deleted.
    """
    # Imported on first use, so that a build with nothing to do does not load torch.
    import yaml
    from demo_assets import write_demo_assets
    from html_postprocessing import postprocess_site

    write_demo_assets(book_directory / "extra" / "demo" / "assets.js")

    config_text = (book_directory / "_config.yml").read_text(encoding="utf-8")
    settings = yaml.safe_load(config_text) | build_launch_settings()
    settings.setdefault("sphinx", {})["local_extensions"] = {"figure_captions": str(BOOK_DIRECTORY)}
    build_directory = book_directory / "_build"
    build_directory.mkdir(exist_ok=True)
    config_path = build_directory / "_config.yml"
    config_path.write_text(yaml.safe_dump(settings), encoding="utf-8")

    executable = Path(sys.executable).with_name("jupyter-book")
    command = [str(executable), "build", str(book_directory), "--config", str(config_path)]
    command += ["-q", "-W", "--keep-going"]
    try:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    except subprocess.CalledProcessError:
        # Sphinx does not repeat the warnings of a page that it has cached.
        shutil.rmtree(build_directory, ignore_errors=True)
        raise
    postprocess_site(get_site_directory(book_directory))
