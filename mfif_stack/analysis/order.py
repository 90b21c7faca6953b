"""Check the order of the frames against their content.

In the right order each part of the image comes into focus once. Start at a virtual frame in which
nothing is sharp, go through the stack and return: no other order changes the sharpness less. So the
order is the shortest traveling-salesman tour, which a local search (2-opt and Or-opt) looks for.
"""

from collections.abc import Iterator
from itertools import pairwise
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels

#: Fewer frames than this can be in any order without a contradiction.
MIN_FRAME_COUNT = 5
#: A change must shorten the tour by a typical step, and by this much normalized sharpness.
MIN_TOUR_GAIN = 0.02
#: In a long stack camera shake changes the sharpness more than one step of focus does. There a
#: change must save this fraction of the steps, which moving a frame by 4 % of the stack does.
MIN_SAVED_STEP_FRACTION = 0.08
#: The longest step that a new order adds must be under this fraction of the longest it removes.
MAX_STEP_RATIO = 0.7
#: A stack is shuffled if neighbors differ by this fraction of what any two frames do. Rendered
#: scenes of 7 frames or more stay under 0.77 in order, and come near 1 when shuffled.
SHUFFLED_STEP_RATIO = 0.85
MIN_SHUFFLED_FRAME_COUNT = 7
#: In a certain order, a frame's most similar one is at most this many positions away.
MAX_SIMILAR_FRAME_OFFSET = 2
#: The search tries this many of the best moves of each kind, on runs of up to this many frames.
MOVE_COUNT = 4
MAX_RUN_LENGTH = 3


def normalize_sharpness(tile_sharpness: NDArray) -> NDArray:
    """Make the tiles' sharpness comparable, whatever their contrast.

    Args:
        tile_sharpness: (frame_count, tile_count) amplitudes of detail.

    Returns:
        The same shape as float32, from 0 to about 1. A tile that hardly changes stays near 0.
    """
    floor = 0.1 * tile_sharpness.max(0).mean() + 1e-30
    raised = tile_sharpness + floor
    relative = np.sqrt(raised / raised.max(0))
    return (relative - relative.min(0)).astype(np.float32)


def estimate_frame_order(tile_sharpness: NDArray, name_order: list[int]) -> tuple[list[int], bool]:
    """Find the order of focus. The given order stays unless it is clearly wrong.

    Args:
        tile_sharpness: (frame_count, tile_count) amplitudes of detail, in the given order.
        name_order: The rows sorted by file name, which is the first alternative to be tried.

    Returns:
        The rows in order of focus, and whether that order is certain.
    """
    frame_count = len(tile_sharpness)
    given_order = list(range(frame_count))
    if frame_count < MIN_FRAME_COUNT:
        return given_order, True
    # The last node is the virtual frame.
    nodes = np.pad(normalize_sharpness(tile_sharpness), ((0, 1), (0, 0)))
    distances = np.stack([abs(nodes - node).mean(1) for node in nodes])
    frame_distances = distances[:-1, :-1]
    second_nearest = np.sort(frame_distances, axis=1)[:, 2]
    typical_step = pixels.compute_median(second_nearest)
    min_step_count = max(MIN_SAVED_STEP_FRACTION * frame_count, 1)
    min_gain = max(min_step_count * typical_step, MIN_TOUR_GAIN)

    name_gain = _measure_tour(given_order, distances) - _measure_tour(name_order, distances)
    if name_gain > min_gain / 2 and _shorten_tour(name_order, distances, min_gain) == name_order:
        return name_order, True  # as when a shell lists f10 before f2
    order = _shorten_tour(given_order, distances, min_gain)
    if np.sign(np.diff(order)).sum() < 0:
        order.reverse()
    if order == given_order:
        return given_order, True
    step_ratio = np.trace(frame_distances, 1) / (frame_distances.sum() / frame_count)
    if frame_count >= MIN_SHUFFLED_FRAME_COUNT and step_ratio > SHUFFLED_STEP_RATIO:
        return order, False  # the given order is of no help where the content leaves it open
    if not _is_smoother(order, distances, typical_step):
        return given_order, True
    # A flat subject looks the same on both sides of its focus, so the tour may have mixed them.
    most_similar = np.argsort(distances[np.ix_(order, order)], axis=1)[:, 1]
    is_far_from_most_similar = abs(most_similar - np.arange(frame_count)) > MAX_SIMILAR_FRAME_OFFSET
    return order, bool(is_far_from_most_similar.mean() < 1 - SHUFFLED_STEP_RATIO)


def find_out_of_order_frames(order: list[int]) -> list[int]:
    """Find the frames that lie outside the longest increasing subsequence of an order.

    Args:
        order: A permutation of the frames' positions.

    Returns:
        The fewest positions that have to move to give `order`, ascending.
    """
    rising_runs: list[list[int]] = [[]]
    for index in order:
        extendable = (run for run in rising_runs if not run or run[-1] < index)
        longest_run = max(extendable, key=len)
        rising_runs.append([*longest_run, index])
    longest_run = max(rising_runs, key=len)
    return sorted(set(order) - set(longest_run))


def _measure_tour(order: list[int], distances: NDArray) -> float:
    """Return the length of the tour from the virtual frame through `order` and back."""
    start = len(order)
    return float(sum(distances[step] for step in pairwise([start, *order, start])))


def _shorten_tour(order: list[int], distances: NDArray, min_gain: float) -> list[int]:
    """Apply the best move to `order` until none shortens the tour by more than `min_gain`."""
    start = len(order)
    tour = np.array([start, *order, start])
    while True:
        moves = _iter_moves(distances[np.ix_(tour, tour)])
        gain, permutation = max(moves, key=itemgetter(0))
        if gain <= min_gain:
            return tour[1:-1].tolist()
        tour = tour[permutation]


def _iter_moves(steps: NDArray) -> Iterator[tuple[float, NDArray]]:
    """Yield the gain and permutation of the best ways to reverse a run, rotate, or move a run.

    `steps` holds the distances between the tour's nodes, with the virtual one first and last.
    """
    link_count = len(steps) - 1
    links = np.diagonal(steps, 1)
    removed = np.add.outer(links, links)
    added = steps[:-1, :-1] + steps[1:, 1:]
    reversal_gains = np.triu(removed - added, 2)
    for first, last in _find_largest(reversal_gains):
        permutation = np.r_[: first + 1, last:first:-1, last + 1 : link_count + 1]
        yield reversal_gains[first, last], permutation

    closing_gain = steps[0, 1] + steps[-2, -1] - steps[1, -2]
    opening_costs = steps[0, 1:-2] + steps[0, 2:-1]
    rotation_gains = closing_gain + links[1:-1] - opening_costs
    rotated = np.roll(np.arange(1, link_count), -1 - int(rotation_gains.argmax()))
    yield rotation_gains.max(), np.r_[0, rotated, link_count]

    for run_length in range(1, min(MAX_RUN_LENGTH + 1, link_count - 2)):
        firsts = np.arange(1, link_count - run_length + 1)
        lasts = firsts + run_length - 1
        removed = links[firsts - 1] + links[lasts]
        savings = removed - steps[firsts - 1, lasts + 1]
        added = steps[firsts, :-1] + steps[lasts, 1:]
        gains = savings.reshape(-1, 1) - (added - links)
        for row, first in enumerate(firsts.tolist()):
            gains[row, first - 1 : first + run_length] = 0  # the run's own links
        for row, destination in _find_largest(gains):
            run = np.arange(firsts[row], lasts[row] + 1)
            rest = np.delete(np.arange(link_count + 1), run)
            permutation = np.insert(rest, rest.searchsorted(destination) + 1, run)
            yield gains[row, destination], permutation


def _find_largest(matrix: NDArray) -> list[tuple[int, int]]:
    """Return the (row, column) of the `MOVE_COUNT` largest elements."""
    flat_indices = matrix.ravel().argsort(kind="stable")[-MOVE_COUNT:].tolist()
    return [divmod(index, matrix.shape[1]) for index in flat_indices]


def _is_smoother(order: list[int], distances: NDArray, typical_step: float) -> bool:
    """Return True if the steps that `order` adds are shorter than those it removes, or typical.

    A motion-blurred frame also lengthens the tour, as does a fence in front of every tile. But
    there the shorter tour joins frames that are not alike.
    """
    old_steps = set(pairwise(sorted(order)))
    new_steps = {(min(step), max(step)) for step in pairwise(order)}
    longest_added = max(distances[step] for step in new_steps - old_steps)
    longest_removed = max(distances[step] for step in old_steps - new_steps)
    moves_several = len(find_out_of_order_frames(order)) > 1
    return bool(longest_added < max(MAX_STEP_RATIO * longest_removed, typical_step * moves_several))
