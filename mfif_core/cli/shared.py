"""Terminal output and option handling that several commands share."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

#: The row and column slices that select a whole image, for use without --crop.
FULL_AREA = (slice(None), slice(None))


@dataclass(frozen=True)
class Report:
    """What a command prints about one stack.

    Attributes:
        notes: One-line messages about the input that are not errors.
        summary: The lines that say what was written.
    """

    notes: list[str]
    summary: list[str]


def print_notes(notes: Iterable[str]) -> None:
    """Print each note on standard error, after the program's name.

    Args:
        notes: One-line messages about the input that are not errors.
    """
    for note in notes:
        print("mfif:", note, file=sys.stderr)


def print_report(report: Report) -> None:
    """Print the notes on standard error, and then the summary on standard output.

    Args:
        report: The report on one stack.
    """
    print_notes(report.notes)
    print(*report.summary, sep="\n")


@contextmanager
def open_progress_bar(total: int, title: str, unit: str) -> Iterator[Callable[[], object] | None]:
    """Show a progress bar on standard error until the block ends.

    Args:
        total: The number of steps.
        title: The text before the bar.
        unit: The name of one step, such as "frame".

    Yields:
        A callback that advances the bar by one step; None if standard error is not a terminal.
    """
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    with tqdm(total=total, desc=title, unit=unit, leave=False) as bar:
        yield bar.update


def get_library_options(args: Namespace) -> dict[str, Any]:
    """Translate the options that `mfif fuse` and `mfif depth` share.

    Args:
        args: The parsed arguments of either command.

    Returns:
        Keyword arguments that both `fuse` and `depth_from_focus` accept.
    """
    return {
        "method": args.method,
        "weights": args.weights,
        "device": args.device,
        "modality": args.modality,
        "align": not args.no_align,
    }
