"""`mfif score`: score one fused image against its two sources."""

import json
from argparse import Namespace

from mfif_core.cli.shared import print_notes
from mfif_core.comparison.scores import align_sources
from mfif_core.metrics.fusion import SCORES, compute_scores, resolve_score_names
from mfif_core.metrics.inputs import ScoreInputs
from mfif_stack.errors import InputError
from mfif_stack.io.reading import read_image

_ALIGNED_NOTE = (
    "was made from aligned frames, so the sources were aligned too before scoring; "
    "papers fuse with --no-align"
)


def run_command(args: Namespace) -> int:
    """Print the scores, one a line or as JSON.

    Args:
        args: The parsed arguments of `mfif score`.

    Returns:
        The exit status, 0.

    Raises:
        InputError: A score name is unknown, a path is not an image file, or the scores are
            undefined for the images.
    """
    score_names = resolve_score_names(args.scores)
    paths = [args.A, args.B, args.FUSED]
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a directory: use `mfif compare` to score directories")
    images = [read_image(path) for path in paths]
    image_names = [str(path) for path in paths]
    inputs = ScoreInputs(images, image_names, args.data_range, align_sources)
    if inputs.aligned_indices:
        print_notes([f"{args.FUSED} {_ALIGNED_NOTE}"])
    values = compute_scores(inputs, score_names)[0]
    scores = dict(zip(score_names, values.tolist(), strict=True))
    if args.json:
        print(json.dumps(scores))
    else:
        _print_scores(scores)
    return 0


def _print_scores(scores: dict[str, float]) -> None:
    """Print one score a line, with its direction unless larger is better."""
    name_width = max(map(len, scores))
    for name, value in scores.items():
        direction = SCORES[name].better_direction
        hint = "" if direction == "larger" else f"  ({direction} is better)"
        print(f"{name:<{name_width}} {value:.4f}{hint}")
