"""Score one fused image against its two sources, which are aligned first if the image was."""

from __future__ import annotations  # so that the book shows the types as they are written

from collections.abc import Sequence

from numpy.typing import NDArray

from mfif_core.metrics.fusion import compute_scores, resolve_score_names
from mfif_core.metrics.inputs import ScoreInputs
from mfif_stack.alignment.pipeline import estimate_alignment, iter_aligned_frames
from mfif_stack.alignment.warping import apply_alignment
from mfif_stack.analysis.pipeline import analyze_stack
from mfif_stack.errors import InputError
from mfif_stack.source import FrameSource


def fusion_scores(
    a: NDArray,
    b: NDArray,
    fused: NDArray,
    scores: str | Sequence[str] | None = None,
    data_range: float | None = None,
) -> dict[str, float]:
    """Score a fused image against its two sources. No ground truth is needed.

    The scores are defined on 8-bit gray levels, so other images are converted first: values
    beyond black or white are clipped, and alpha is ignored. Each image needs at least 11 pixels a
    side, and more than one gray level.

    The scores compare pixel by pixel. If `fused` was made from the sources after alignment, as
    `fuse` makes it by default, it is scored against the aligned sources. To compare with
    published figures, fuse with ``align=False``.

    Args:
        a: The first source: a grayscale, RGB or RGBA array of floats or integers.
        b: The second source, with the same height and width.
        fused: The image that was fused from them, with the same height and width.
        scores: One name, a list of names, or "all". The default is the DTMNet paper's Q_MI, Q_G,
            Q_Y and Q_CB. The others are Q_TE, Q_NCIE, Q_M, Q_SF, Q_P, Q_S, Q_W, Q_E, Q_C and Q_CV.
        data_range: The value of white in the images that are not uint8. By default it is the first
            of 1 (floats only), 255, 1023, 4095, 16383 and 65535 that holds the sources' values.

    Returns:
        Each score by name. Larger is better, except that Q_CV should be small and Q_SF near zero.

    Raises:
        InputError: A score name is unknown; an image is invalid, too small, uniform or of another
            size; or the value of white is ambiguous and `data_range` is not given.

    Example:
        >>> import numpy as np
        >>> from mfif_core import fusion_scores
        >>> sharp = np.random.default_rng(0).integers(256, size=(96, 160), dtype=np.uint8)
        >>> left = np.arange(160) < 80
        >>> a, b = np.where(left, sharp, 128), np.where(left, 128, sharp)  # each has one sharp half
        >>> fusion_scores(a, b, sharp)["Q_G"] > fusion_scores(a, b, a)["Q_G"]
        True
    """
    image_names = ["source A", "source B", "the fused image"]
    inputs = ScoreInputs([a, b, fused], image_names, data_range, align_sources)
    score_names = resolve_score_names(scores)
    values = compute_scores(inputs, score_names)[0]
    return dict(zip(score_names, values.tolist(), strict=True))


def align_sources(sources: list[NDArray]) -> list[NDArray]:
    """Correct the motion and exposure of two sources, as `fuse` does by default.

    Args:
        sources: Source A and source B, of one size.

    Returns:
        The aligned sources, in that order; `sources` itself if `fuse` would reject them.
    """
    source = FrameSource(sources)
    try:
        plan = analyze_stack(source)
        alignment = estimate_alignment(source, plan)
    except InputError:
        return sources
    frames = sorted(iter_aligned_frames(source, plan, alignment), key=lambda frame: frame.position)
    return [apply_alignment(frame).image for frame in frames]
