"""Split the pages of an acquisition into one z stack for each time point and channel."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, pairwise, product
from pathlib import Path

from mfif_stack.errors import InputError
from mfif_stack.io.acquisition import AXES, MIN_FRAME_COUNT, Acquisition, get_plane_key
from mfif_stack.io.page import Page

#: The pages along z, indexed as `[time][channel]`.
Hyperstack = list[list[list[Page]]]

#: The pages by `get_plane_key`: (time, channel, z).
_PageIndex = dict[tuple[int, ...], Page]

#: The number of omitted time points that a note lists before its ellipsis.
_MAX_LISTED_TIME_POINTS = 5


def split_hyperstack(pages: list[Page]) -> tuple[Hyperstack, list[str]]:
    """Group pages by time point and channel, and assign their z positions.

    Args:
        pages: The pages of one acquisition, in any order; or pages without axes, in focus order.

    Returns:
        The complete time points, and a list with a note on the omitted ones if there are any.

    Raises:
        InputError: There is no z axis or no complete time point, or two pages have equal indices.
    """
    acquisition = pages[0].acquisition
    if acquisition is None or not acquisition.sizes:
        return _assign_z([[pages]], None), []
    pages_by_key = _index_pages(pages)
    times, channels, z_steps = (_list_indices(pages, acquisition, axis) for axis in AXES)
    path = pages[0].path
    if len(z_steps) < MIN_FRAME_COUNT:
        raise _build_missing_z_error(path, len(times), len(channels))

    present_times = sorted({key[0] for key in pages_by_key})
    complete_times = [
        time
        for time in present_times
        if _find_missing_plane(pages_by_key, time, channels, z_steps) is None
    ]
    expected_count = len(times) * len(channels) * len(z_steps)
    summary = f"{path} is incomplete: {len(pages)} of {expected_count} planes are present"
    if not complete_times:
        missing_plane = _find_missing_plane(pages_by_key, present_times[0], channels, z_steps)
        assert missing_plane is not None
        channel, z_index = missing_plane
        raise InputError(
            f"{summary}, and no time point is complete "
            f"(from 0, z {z_index} of channel {channel} is missing)"
        )
    notes = []
    omitted_times = sorted(set(times) - set(complete_times))
    if omitted_times:
        listed = _format_time_points(omitted_times)
        notes.append(f"{summary}; time points with missing planes are omitted (from 0): {listed}")

    selection = _select_axes(acquisition, complete_times, channels, len(z_steps))

    def collect_z_pages(time: int, channel_index: int) -> list[Page]:
        z_pages = []
        for z_index in z_steps:
            page = pages_by_key[time, channels[channel_index], z_index]
            indices = {"C": channel_index, "Z": z_index}
            z_pages.append(replace(page, acquisition=selection, indices=indices))
        return z_pages

    hyperstack = []
    for time in complete_times:
        hyperstack.append([collect_z_pages(time, index) for index in range(len(channels))])
    return _assign_z(hyperstack, acquisition.z_step), notes


def _build_missing_z_error(path: Path, time_point_count: int, channel_count: int) -> InputError:
    """Return the error for an acquisition without a z axis, which names the axes that it has."""
    counts = {"time points": time_point_count, "channels": channel_count}
    contents = " and ".join(f"{count} {name}" for name, count in counts.items() if count > 1)
    return InputError(
        f"{path} is not one z stack, since it has {contents or 'one plane'} but no z axis: "
        "if those are focus steps, label them as z"
    )


def _find_missing_plane(
    pages_by_key: _PageIndex, time: int, channels: Sequence[int], z_steps: Sequence[int]
) -> tuple[int, int] | None:
    """Return the channel and z index of the first plane that `time` lacks, or None."""
    for channel, z_index in product(channels, z_steps):
        if (time, channel, z_index) not in pages_by_key:
            return channel, z_index
    return None


def _format_time_points(times: list[int]) -> str:
    """Join the first `_MAX_LISTED_TIME_POINTS` indices, with an ellipsis if there are more."""
    text = ", ".join(map(str, times[:_MAX_LISTED_TIME_POINTS]))
    return f"{text}, ..." if len(times) > _MAX_LISTED_TIME_POINTS else text


def _index_pages(pages: list[Page]) -> _PageIndex:
    """Return the pages by their keys, or raise InputError if two have the same key."""
    pages_by_key: _PageIndex = {}
    for page in pages:
        key = get_plane_key(page.indices)
        if key in pages_by_key:
            raise InputError(
                f"{pages_by_key[key].name} and {page.name} are the same focus step of different "
                "stacks: list the files of one stack, or name channels c0, c1 and so on"
            )
        pages_by_key[key] = page
    return pages_by_key


def _list_indices(pages: list[Page], acquisition: Acquisition, axis: str) -> Sequence[int]:
    """Return the indices on `axis` at which planes are expected."""
    if acquisition.is_subset:
        return sorted({page.indices.get(axis, 0) for page in pages})
    return range(acquisition.sizes.get(axis, 1))


def _select_axes(
    acquisition: Acquisition, times: list[int], channels: Sequence[int], z_count: int
) -> Acquisition:
    """Return the metadata of those time points and channels alone."""
    counts = {"T": len(times), "C": len(channels), "Z": z_count}
    sizes = {axis: counts[axis] for axis in acquisition.sizes if counts[axis] > 1}
    is_consecutive = all(second == first + 1 for first, second in pairwise(times))
    return replace(
        acquisition,
        sizes=sizes,
        time_step=acquisition.time_step if is_consecutive else None,
        channels=tuple(acquisition.channels[index] for index in channels if acquisition.channels),
    )


def _assign_z(hyperstack: Hyperstack, z_step: float | None) -> Hyperstack:
    """Keep the planes' own positions if every stack has usable ones; else use `z_step`."""
    if all(map(_has_z_positions, chain.from_iterable(hyperstack))):
        return hyperstack

    def apply_step(page: Page) -> Page:
        z = page.indices["Z"] * z_step if z_step else None
        return page if z == page.z else replace(page, z=z)

    time_points = []
    for channels in hyperstack:
        time_points.append([list(map(apply_step, pages)) for pages in channels])
    return time_points


def _has_z_positions(pages: list[Page]) -> bool:
    """Return True if every page has a position, and the positions are not all equal."""
    positions = {page.z for page in pages}
    return None not in positions and len(positions) > 1
