"""`mfif compare`: score several fusion methods on a set of pairs."""

from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

from mfif_core.comparison.pipeline import compare
from mfif_core.comparison.table import check_table_path


def run_command(args: Namespace) -> int:
    """Print the comparison, and write it to each file of -o.

    Args:
        args: The parsed arguments of `mfif compare`.

    Returns:
        The exit status, 0.

    Raises:
        InputError: A table's path is unusable, or `compare` rejects the inputs.
    """
    for path in args.output:
        check_table_path(path, overwrite=args.overwrite)
    comparison = compare(
        args.sources,
        args.outputs,
        args.methods,
        args.truth,
        scores=args.scores,
        data_range=args.data_range,
        progress=_show_progress,
    )
    print(comparison)
    for path in args.output:
        comparison.write(path, overwrite=args.overwrite)
    return 0


def _show_progress(results: Iterable[Any], pair_count: int) -> Iterable[Any]:
    """Wrap `results` in a progress bar, which is drawn only on a terminal."""
    return tqdm(results, total=pair_count, unit="pair", leave=False, disable=None)
