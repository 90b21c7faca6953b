"""Find the transform between two neighboring frames: try several starts, and keep the best."""

from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack.alignment import geometry
from mfif_stack.alignment.match_score import MatchScore, score_transform
from mfif_stack.alignment.pyramid import Level, Pyramid, apply_bandpass, normalize_contrast
from mfif_stack.alignment.refinement import SIMILARITY, Estimate, refine_transform

#: Frames match if their detail correlates this well on some level. Unrelated ones stay under 0.3.
MIN_CORRELATION = 0.5
#: No other solution is sought for a better match than this. On a periodic texture there are many.
GOOD_CORRELATION = 0.9
#: Two transforms that put the center within this many pixels of a level lead to the same result.
SAME_SOLUTION_PIXELS = 0.75
#: Candidates are scored on the finest level with at most this many pixels.
MAX_SCORING_PIXELS = 60_000
#: A transform that moves a corner by more than this many pixels of the finest level is discarded
#: unless it is significantly better than none.
MAX_UNTESTED_PIXELS = 4.0
#: The angles in degrees, and the zooms, that are tried when no shift alone gives a match.
SEARCH_ANGLES_DEGREES = range(-12, 13, 3)
SEARCH_ZOOMS = (0.93, 1, 1.07)
#: Behind a static pattern, this fraction of the image must be visible, and correlate this well.
MIN_VISIBLE_FRACTION = 0.3


class _Candidate(NamedTuple):
    """An estimate with its score."""

    estimate: Estimate
    score: MatchScore


class _CandidateScorer:
    """Scores the candidate transforms of one pair of frames, given its (fixed, moving) levels."""

    def __init__(self, level_pairs: list[tuple[Level, Level]]) -> None:
        """Keep the levels that are small enough to score, and at least the coarsest."""
        small_pairs = [pair for pair in level_pairs if pair[0].image.size <= MAX_SCORING_PIXELS]
        self._level_pairs = small_pairs or level_pairs[:1]

    def score_estimate(self, estimate: Estimate) -> _Candidate:
        """Score an estimate on the finest of those levels.

        Args:
            estimate: A transform between the two frames.

        Returns:
            The estimate with its score.
        """
        return _Candidate(estimate, score_transform(*self._level_pairs[-1], estimate.transform))

    def select_better(self, current: _Candidate, estimate: Estimate | None) -> _Candidate:
        """Compare an estimate with the best candidate so far.

        Args:
            current: That candidate.
            estimate: The alternative, or None if its refinement diverged.

        Returns:
            The alternative if it is significantly better, and otherwise `current`.
        """
        if estimate is None:
            return current
        candidate = self.score_estimate(estimate)
        return candidate if candidate.score.is_significantly_better(current.score) else current

    def is_match(self, candidate: _Candidate, *, use_coarse_levels: bool) -> bool:
        """Test whether the frames show the same scene under a candidate.

        Args:
            candidate: A scored transform.
            use_coarse_levels: Whether agreement on a coarser level is enough.

        Returns:
            True if their detail correlates better than `MIN_CORRELATION`.
        """
        if candidate.score.correlation > MIN_CORRELATION:
            return True
        coarser_pairs = self._level_pairs[:-1] if use_coarse_levels else []
        scores = (score_transform(*pair, candidate.estimate.transform) for pair in coarser_pairs)
        return any(score.correlation > MIN_CORRELATION for score in scores)


def register_pair(
    fixed: Pyramid, moving: Pyramid, model: NDArray = SIMILARITY, *, is_measured: bool = False
) -> Estimate | None:
    """Find the transform from a pixel of one frame to the same scene point in another.

    The starts are tried from the cheapest on: the identity, phase correlation, the shift behind a
    static pattern, and a search over rotations and zooms.

    Args:
        fixed: The first frame's pyramid.
        moving: The second frame's.
        model: `SIMILARITY` or `TRANSLATION`.
        is_measured: Count only fine detail as a match, and search for no rotation. Slices of a
            measured volume can show different objects, whose outlines may happen to agree.

    Returns:
        The best estimate, or None if the frames do not match under any.
    """
    pairs = list(zip(fixed, moving, strict=True))
    scorer = _CandidateScorer(pairs)
    fine_pairs = pairs[-2:]
    search_level, moving_search_level = fine_pairs[0]

    identity = Estimate(np.eye(3))
    nearest = refine_transform(pairs, identity.transform, model) or identity
    thumbnail_transform = geometry.rescale_transform(nearest.transform, fixed[-1].scale)
    displacement = geometry.compute_displacement(thumbnail_transform, *fixed[-1].image.shape)
    if displacement > MAX_UNTESTED_PIXELS:
        best = scorer.select_better(scorer.score_estimate(identity), nearest)
    else:
        best = scorer.score_estimate(nearest)

    if best.score.correlation < GOOD_CORRELATION:
        shift = _find_phase_shift(search_level, moving_search_level)
        if not _is_same_solution(search_level, shift, best.estimate.transform):
            best = scorer.select_better(best, refine_transform(fine_pairs, shift, model))

    best_transform = best.estimate.transform
    if _is_same_solution(search_level, identity.transform, best_transform):
        hidden = _find_shift_behind_static_pattern(search_level, moving_search_level)
        if hidden is not None and not _is_same_solution(search_level, hidden, best_transform):
            estimate = refine_transform(pairs[-1:], hidden, model)
            if estimate is None:
                return None
            return Estimate(estimate.transform, estimate.variance, is_behind_static_pattern=True)

    if scorer.is_match(best, use_coarse_levels=not is_measured):
        return best.estimate
    if is_measured:
        return None
    coarse_pairs = pairs[:2]
    _, start = max(_iter_search_starts(*coarse_pairs[-1]), key=itemgetter(0))
    best = scorer.select_better(best, refine_transform(pairs, start, model))
    return best.estimate if scorer.is_match(best, use_coarse_levels=True) else None


def _correlate_phases(fixed: NDArray, moving: NDArray) -> tuple[float, float, float]:
    """Return the x, the y and the height of the phase correlation's peak."""
    window = cv2.createHanningWindow(fixed.shape[::-1], cv2.CV_32F)
    (x, y), response = cv2.phaseCorrelate(
        normalize_contrast(fixed), normalize_contrast(moving), window
    )
    return x, y, response


def _find_phase_shift(fixed: Level, moving: Level) -> NDArray:
    """Return the 3x3 translation that phase correlation finds, in the frame's pixels."""
    x, y, _ = _correlate_phases(fixed.image, moving.image)
    return geometry.build_translation(x * fixed.scale, y * fixed.scale)


def _iter_search_starts(fixed: Level, moving: Level) -> Iterator[tuple[float, NDArray]]:
    """Yield rotations and zooms, each with its best shift, after the strength of that match."""
    height, width = fixed.image.shape
    center = width * fixed.scale / 2, height * fixed.scale / 2
    for angle in SEARCH_ANGLES_DEGREES:
        for zoom in SEARCH_ZOOMS:
            rotation = np.vstack([cv2.getRotationMatrix2D(center, angle, zoom), (0, 0, 1)])
            rotated, _ = moving.apply_transform(rotation)
            x, y, response = _correlate_phases(fixed.image, rotated)
            yield response, rotation @ geometry.build_translation(x * fixed.scale, y * fixed.scale)


def _is_same_solution(level: Level, first: NDArray, second: NDArray) -> bool:
    """Return True if two transforms map the center to nearly the same pixel of `level`."""
    height, width = level.image.shape
    center = (width * level.scale / 2, height * level.scale / 2, 1)
    distance = np.linalg.norm((first - second) @ center)
    return bool(distance < SAME_SOLUTION_PIXELS * level.scale)


def _find_shift_behind_static_pattern(fixed: Level, moving: Level) -> NDArray | None:
    """Return the shift of what is left when all that did not move is masked, if that is clear.

    Heavy dust on the sensor matches so well unmoved that it would otherwise outscore the specimen.
    """
    fixed_detail = apply_bandpass(fixed.image)
    moving_detail = apply_bandpass(moving.image)
    change = cv2.blur((fixed_detail - moving_detail) ** 2, (3, 3))
    energy = cv2.blur((fixed_detail + moving_detail) ** 2, (3, 3))
    weights = (change > 0.1 * energy).astype(np.float32)
    if weights.mean() < MIN_VISIBLE_FRACTION:
        return None
    weights *= cv2.createHanningWindow(weights.shape[::-1], cv2.CV_32F)
    fixed_texture = normalize_contrast(fixed.image) * weights
    moving_texture = normalize_contrast(moving.image) * weights
    spectrum = cv2.mulSpectrums(cv2.dft(moving_texture), cv2.dft(fixed_texture), 0, conjB=True)
    correlations: NDArray = cv2.idft(spectrum, flags=cv2.DFT_SCALE)
    correlations /= np.linalg.norm(fixed_texture) * np.linalg.norm(moving_texture) + 1e-6
    _, peak, _, location = cv2.minMaxLoc(correlations)
    if peak < max(MIN_VISIBLE_FRACTION, 2 * correlations[0, 0], 9 * correlations.std()):
        return None
    sides = np.array(weights.shape[::-1])
    x, y = ((location + sides // 2) % sides - sides // 2) * fixed.scale
    return geometry.build_translation(x, y)


def is_blank(pyramid: Pyramid, neighbor: Pyramid) -> bool:
    """Test whether a frame has nothing to register.

    Args:
        pyramid: The frame's pyramid.
        neighbor: That of the next frame in the stack.

    Returns:
        True if the frame holds only shading and noise, and no more noise than its neighbor.
    """

    def compute_amplitude(image: NDArray) -> float:
        return float(image[4:-4, 4:-4].std())

    image = pyramid[-1].image
    broad_band = cv2.GaussianBlur(image, (0, 0), 4) - cv2.GaussianBlur(image, (0, 0), 8)
    fine_amplitude = compute_amplitude(apply_bandpass(image))
    # For white noise the broad band has 0.29 of the fine band's amplitude; scenes reach 0.8.
    is_textureless = compute_amplitude(broad_band) < 0.45 * fine_amplitude + 0.001
    noise = compute_amplitude(cv2.Laplacian(image, -1))
    neighbor_noise = compute_amplitude(cv2.Laplacian(neighbor[-1].image, -1))
    return is_textureless and noise <= 1.25 * neighbor_noise + 1e-5
