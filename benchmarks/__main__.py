"""Run the benchmarks, print their tables, and write them where the book includes them."""

import argparse
import platform
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks import quality, robustness, speed, stackers, survey
from mfif_experiments.display.markdown import format_markdown_table
from mfif_stack.threads import get_thread_count

#: Takes a directory for temporary files, and yields (file stem, table) pairs.
type Suite = Callable[[Path], Iterator[tuple[str, pd.DataFrame]]]

#: The suites that run by default.
SUITES: dict[str, Suite] = {
    "speed": speed.iter_tables,
    "survey": survey.iter_tables,
    "quality": quality.iter_tables,
    "robustness": robustness.iter_tables,
}
#: The values of `--only`: those suites, and each table of "speed" as a suite of its own.
SELECTABLE_SUITES = SUITES | {
    name: partial(speed.iter_tables, names=[name]) for name in speed.TABLES
}
#: The suites whose results depend on the machine.
TIMED_SUITES = ("speed", "survey", *speed.TABLES)
OUTPUT_DIRECTORY = Path(__file__).parents[1] / "book" / "benchmarks"


def _format_footer(suite: str) -> str:
    """Return the lines below a suite's tables, which name the machine and the missing stackers."""
    footer = ""
    if suite in TIMED_SUITES:
        machine = f"{get_thread_count()} cores, {platform.system()} {platform.machine()}"
        footer += f"\nMeasured on {machine}."
    missing_names = stackers.list_missing_stackers()
    if missing_names:
        footer += f"\nNot installed: {', '.join(missing_names)}."
    return footer


def main() -> None:
    """Run all suites, or those that `--only` names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(SELECTABLE_SUITES), default=list(SUITES))
    args = parser.parse_args()
    stackers.compile_bytecode()
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for suite in args.only:
        footer = _format_footer(suite)
        with tempfile.TemporaryDirectory() as temporary_directory:
            for name, table in SELECTABLE_SUITES[suite](Path(temporary_directory)):
                text = f"{format_markdown_table(table)}{footer}".rstrip() + "\n"
                (OUTPUT_DIRECTORY / f"{name}.md").write_text(text, encoding="utf-8")
                print(f"{name}\n{text}", flush=True)


if __name__ == "__main__":
    main()
