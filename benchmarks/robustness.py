"""How often the default fusion is visibly worse than the simplest method, on random stacks."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mfif_core import InputError, fuse
from mfif_experiments.render import builtin, ordinary
from mfif_experiments.render.motions import relative
from mfif_experiments.render.ordinary import OrdinaryStack
from mfif_experiments.render.photos import add_random_masks
from mfif_stack import pixels

#: One random stack is rendered from each seed.
SEEDS = range(4000, 4100)
#: Differences above this PSNR are invisible, and do not count.
MAX_PSNR_DB = 42.0
#: A stack is a failure if our PSNR is this much under the baseline's.
MAX_REGRET_DB = 1.0
#: Not every frame of a moving stack covers this border.
BORDER_PIXELS = 16
#: The smallest and the largest frame count of the stacks in each row of the table.
FRAME_COUNT_RANGES = ((2, 5), (7, 16), (30, 100))


def compute_visible_psnr(image: NDArray, expected: NDArray) -> float:
    """Compute the PSNR without the outer `BORDER_PIXELS`.

    Args:
        image: The image to score, from 0 to 255.
        expected: The ground truth, of the same shape and range.

    Returns:
        The PSNR in dB, at most `MAX_PSNR_DB`.
    """
    errors = image.astype(np.float64) - expected
    interior = errors[BORDER_PIXELS:-BORDER_PIXELS, BORDER_PIXELS:-BORDER_PIXELS]
    mean_squared_error = float(np.square(interior).mean()) + 1e-12
    psnr_db = float(10 * np.log10(255**2 / mean_squared_error))
    return min(psnr_db, MAX_PSNR_DB)


def fuse_by_laplacian(stack: OrdinaryStack, reference: int) -> NDArray:
    """Take each pixel from the frame with the most Laplacian energy. This is the baseline.

    Args:
        stack: The frames, which are aligned with their true transforms and gains.
        reference: The index of the frame whose geometry and exposure the result has.

    Returns:
        A float32 image of the frames' shape and range.
    """
    image = np.zeros(stack.all_in_focus.shape, np.float32)
    best_energy = np.full(image.shape[:2], -np.inf, np.float32)
    for frame, transform, gain in zip(stack.frames, stack.transforms, stack.gains, strict=True):
        to_reference = relative(stack.transforms[reference], transform)
        aligned = ordinary.warp_image(frame.astype(np.float32), to_reference)
        aligned *= stack.gains[reference] / gain
        smoothed = cv2.GaussianBlur(pixels.to_grayscale(aligned), (0, 0), 1)
        laplacian = cv2.Laplacian(smoothed, -1)
        energy = cv2.GaussianBlur(laplacian * laplacian, (0, 0), 4)
        is_sharper = energy > best_energy
        image[is_sharper] = aligned[is_sharper]
        np.maximum(best_energy, energy, out=best_energy)
    return image


def score_stack(stack: OrdinaryStack) -> tuple[float, float]:
    """Score the default fusion and the baseline on one stack.

    Args:
        stack: The frames and their ground truth.

    Returns:
        The visible PSNR of `fuse` and of `fuse_by_laplacian`, in dB. If `fuse` rejects the stack,
        they are 0 and `MAX_PSNR_DB`.
    """
    try:
        result = fuse(stack.frames)
    except InputError:
        return 0.0, MAX_PSNR_DB
    reference = result.reference
    view = ordinary.warp_image(stack.all_in_focus, stack.transforms[reference])
    expected = view * stack.gains[reference]
    baseline = fuse_by_laplacian(stack, reference)
    return compute_visible_psnr(result.image, expected), compute_visible_psnr(baseline, expected)


def iter_tables(work_directory: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """Compute the failure rate and the mean PSNR, for short, medium and long stacks and for all.

    Args:
        work_directory: Unused; all suites have this parameter.

    Yields:
        The table "robustness", after its name.
    """
    photos = add_random_masks([builtin.load_photograph(name) for name in builtin.PHOTOGRAPH_NAMES])
    rows = []
    for seed in SEEDS:
        stack = ordinary.render_stack(seed, photos)
        rows.append((len(stack.frames), *score_stack(stack)))
    scores = pd.DataFrame(rows, columns=["frame_count", "ours", "baseline"])
    groups = {
        f"{low} to {high} frames": scores[scores.frame_count.between(low, high)]
        for low, high in FRAME_COUNT_RANGES
    }
    groups["all"] = scores
    summaries = {title: _summarize_scores(group) for title, group in groups.items()}
    yield "robustness", pd.DataFrame(summaries).T


def _summarize_scores(scores: pd.DataFrame) -> dict[str, str]:
    """Return one row of the table, from the PSNR columns `ours` and `baseline`."""
    leads = scores.ours - scores.baseline
    return {
        "failures": f"{(leads < -MAX_REGRET_DB).sum()} of {len(scores)}",
        "worst lead (dB)": f"{leads.min():+.2f}",
        "mean PSNR, mfif": f"{scores.ours.mean():.2f}",
        "mean PSNR, Laplacian": f"{scores.baseline.mean():.2f}",
    }
