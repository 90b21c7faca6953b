"""Estimate each frame's global transform, and keep only its significant part.

Each frame is registered to its neighbor, which is blurred almost alike, and the steps are chained
outward from the reference. The identity, a translation and a similarity are then compared by
`match_score`, and the stack gets the simplest of them that no other beats significantly.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mfif_stack.alignment import geometry, registration
from mfif_stack.alignment.match_score import score_transform
from mfif_stack.alignment.pyramid import Level, Pyramid
from mfif_stack.alignment.refinement import SIMILARITY, TRANSLATION, Estimate
from mfif_stack.errors import InputError
from mfif_stack.modality import Modality
from mfif_stack.plan import Plan
from mfif_stack.source import FrameSource
from mfif_stack.threads import parallel_map

#: Steps are tested once they add up to each of these many pixels of the thumbnail, or the chain
#: ends. Long segments show a slow drift best, and short ones join frames that share more detail.
SEGMENT_PIXELS = (2.0, 0.7)
#: Among many segments one can pass by chance, so each this many need one more to pass.
SEGMENTS_PER_REQUIRED_PASS = 12
#: A frame is resampled only if a corner moved by this many pixels, and this many standard errors.
MIN_DISPLACEMENT_PIXELS = 0.15
MIN_DISPLACEMENT_ERRORS = 2.0
#: A change of blur can imitate a zoom, so a zoom must raise the score by this many standard errors.
SIGNIFICANT_ZOOM_ERRORS = 5.0

type PyramidLoader = Callable[[int], Pyramid]


@dataclass(frozen=True)
class Link:
    """The step from a frame to the next one outward from the reference.

    Attributes:
        inner_index: The index of the frame that is nearer to the reference.
        outer_index: That of the other frame.
        estimate: The transform from the inner frame to the outer one.
    """

    inner_index: int
    outer_index: int
    estimate: Estimate

    def replace_transform(self, transform: NDArray) -> Link:
        """Copy the link with another transform.

        Args:
            transform: The new 3x3 matrix.

        Returns:
            A link with the same frames, variance and tile moments.
        """
        return replace(self, estimate=replace(self.estimate, transform=transform))


@dataclass(frozen=True)
class Registration:
    """The global motion of a stack.

    Attributes:
        transforms: Each frame's 3x3 matrix from the reference; the identity if it did not move.
        links: The steps of both chains, in order.
        blank_indices: The frames that show only noise. The chains bypass them.
    """

    transforms: NDArray
    links: list[Link]
    blank_indices: set[int]


def register_stack(source: FrameSource, plan: Plan, load_pyramid: PyramidLoader) -> Registration:
    """Estimate a stack's global motion, in the simplest model that fits its frames.

    Args:
        source: The scanned frames.
        plan: The used frames, their order, the reference and the modality.
        load_pyramid: Returns the pyramid of a frame index. It is called from several threads.

    Returns:
        The transforms, and the links from which they were chained.

    Raises:
        InputError: Two neighboring photographs do not show the same scene.
    """
    segment_lengths = [length * source.thumbnail_scale for length in SEGMENT_PIXELS]
    end_pixels = MIN_DISPLACEMENT_PIXELS * source.thumbnail_scale

    def to_translation(transform: NDArray) -> NDArray:
        return _remove_rotation_and_scale(transform, source.shape)

    def is_better_than(simplify: Callable[[NDArray], NDArray], **significance: float) -> bool:
        """Return True if enough segments score significantly worse when they are simplified."""
        segments: dict[tuple[int, int], NDArray] = {}
        for length in segment_lengths:
            segments.update(_iter_segments(source, links, simplify, length, end_pixels))
        return _has_significant_segments(segments, simplify, load_pyramid, **significance)

    model = TRANSLATION if plan.modality is Modality.SECTIONS else SIMILARITY
    links, blank_indices = _register_neighbors(source, plan, load_pyramid, model)
    if not is_better_than(to_translation, min_fraction=0, min_errors=SIGNIFICANT_ZOOM_ERRORS):
        longest = max(segment_lengths)
        if any(_iter_segments(source, links, to_translation, longest, longest)):
            # The rejected zoom was large enough to have distorted the shifts.
            links, blank_indices = _register_neighbors(source, plan, load_pyramid, TRANSLATION)
        links = [link.replace_transform(to_translation(link.estimate.transform)) for link in links]
    has_moved = any(link.estimate.is_behind_static_pattern for link in links)
    has_moved = has_moved or is_better_than(lambda _: np.eye(3))
    transforms = _chain_transforms(source, links if has_moved else [])
    return Registration(transforms, links, blank_indices)


def _has_significant_segments(
    segments: dict[tuple[int, int], NDArray],
    simplify: Callable[[NDArray], NDArray],
    load_pyramid: PyramidLoader,
    **significance: float,
) -> bool:
    """Score each segment's transform against its simplified form, until enough have passed."""
    missing_count = 1 + len(segments) // SEGMENTS_PER_REQUIRED_PASS
    for (first, last), transform in segments.items():
        candidates = transform, simplify(transform)
        levels = _select_levels(load_pyramid(first), load_pyramid(last), *candidates)
        score, simpler_score = parallel_map(partial(score_transform, *levels), candidates)
        missing_count -= score.is_significantly_better(simpler_score, **significance)
        if not missing_count:
            return True
    return False


def _register_neighbors(
    source: FrameSource, plan: Plan, load_pyramid: PyramidLoader, model: NDArray
) -> tuple[list[Link], set[int]]:
    """Return `Registration.links` and `Registration.blank_indices` under one motion model."""
    is_measured = plan.modality.is_measured

    def register_indices(pair: tuple[int, int]) -> Estimate | None:
        fixed, moving = map(load_pyramid, pair)
        return registration.register_pair(fixed, moving, model, is_measured=is_measured)

    def is_blank(index: int, neighbor: int) -> bool:
        return registration.is_blank(load_pyramid(index), load_pyramid(neighbor))

    first_chain, second_chain = plan.chains
    pairs = [*pairwise(first_chain), *pairwise(second_chain)]
    estimates = dict(zip(pairs, parallel_map(register_indices, pairs), strict=True))
    links = []
    blank_indices = set()
    for chain in plan.chains:
        inner = chain[0]
        for outer in chain[1:]:
            pair = inner, outer
            estimate = estimates[pair] if pair in estimates else register_indices(pair)
            # A blank frame cannot be registered, and reuses its neighbor's transform.
            if estimate is None and not is_measured and not is_blank(inner, outer):
                if not is_blank(outer, inner):
                    raise InputError(
                        f"{source.names[outer]} cannot be aligned with its neighbor "
                        f"{source.names[inner]}: is one of them from another scene? If the frames "
                        "are already aligned, pass --no-align (align=False)"
                    )
                blank_indices.add(outer)
            links.append(Link(inner, outer, estimate or Estimate(np.eye(3))))
            inner = inner if outer in blank_indices else outer
    return links, blank_indices


def _select_levels(
    fixed: Pyramid, moving: Pyramid, first: NDArray, second: NDArray
) -> tuple[Level, Level]:
    """Return the finest levels, or the next ones if those can tell the two transforms apart."""
    finest = fixed[-1]
    difference = geometry.rescale_transform(np.linalg.inv(first) @ second, finest.scale)
    is_large = geometry.compute_displacement(difference, *finest.image.shape) > max(SEGMENT_PIXELS)
    is_slow_to_score = finest.image.size > 2 * registration.MAX_SCORING_PIXELS
    index = -2 if is_large and is_slow_to_score and len(fixed) > 1 else -1
    return fixed[index], moving[index]


def _remove_rotation_and_scale(transform: NDArray, shape: tuple[int, int]) -> NDArray:
    """Return the translation that moves the center of a frame as `transform` does."""
    center = np.array([shape[1] / 2, shape[0] / 2, 1])
    x, y, _ = transform @ center - center
    return geometry.build_translation(x, y)


def _iter_segments(
    source: FrameSource,
    links: list[Link],
    simplify: Callable[[NDArray], NDArray],
    segment_pixels: float,
    end_pixels: float,
) -> Iterator[tuple[tuple[int, int], NDArray]]:
    """Yield the (first, last) frames and the transform of runs that `simplify` visibly changes.

    A run ends once the change exceeds `segment_pixels`, or `end_pixels` at the end of its chain.
    """
    inner_indices = {link.inner_index for link in links}
    open_segments: dict[int, tuple[int, NDArray]] = {}
    for link in links:
        first, transform = open_segments.get(link.inner_index, (link.inner_index, np.eye(3)))
        transform = link.estimate.transform @ transform
        remainder = np.linalg.inv(simplify(transform)) @ transform
        threshold = segment_pixels if link.outer_index in inner_indices else end_pixels
        if geometry.compute_displacement(remainder, *source.shape) > threshold:
            yield (first, link.outer_index), transform
        else:
            open_segments[link.outer_index] = first, transform


def _chain_transforms(source: FrameSource, links: list[Link]) -> NDArray:
    """Return each frame's 3x3 transform from the reference; the identity if it did not move."""
    transforms = np.tile(np.eye(3), (len(source), 1, 1))
    variances = np.zeros(len(source))
    for link in links:
        transforms[link.outer_index] = link.estimate.transform @ transforms[link.inner_index]
        variances[link.outer_index] = link.estimate.variance + variances[link.inner_index]
    for transform, variance in zip(transforms, variances, strict=True):
        threshold = max(MIN_DISPLACEMENT_PIXELS, MIN_DISPLACEMENT_ERRORS * np.sqrt(variance))
        if geometry.compute_displacement(transform, *source.shape) < threshold:
            transform[:] = np.eye(3)
    return transforms
