"""Merge several data sets, each of one focus step, into the pages of one acquisition."""

from dataclasses import replace
from itertools import chain

from mfif_stack.errors import InputError
from mfif_stack.io.acquisition import AXES, Acquisition
from mfif_stack.io.name_axes import NamedAxes, find_named_axes, rank_within_groups
from mfif_stack.io.page import Page


def merge_datasets(datasets: list[list[Page]], *, is_listed: bool) -> list[Page]:
    """Merge the pages of the input files, and assign their indices on the axes that span files.

    Args:
        datasets: The pages of each file or multi-file set, in the order given.
        is_listed: The user listed the files, so only the planes in them are expected.

    Returns:
        All pages. If they have axes, they share one `Acquisition` and have their indices.

    Raises:
        InputError: One of several data sets is itself a stack, or a file name lacks the axes that
            the others have.
    """
    pages = list(chain.from_iterable(datasets))
    if not pages:
        return []
    if len(datasets) == 1 or _is_renamed_set(datasets):
        return _set_acquisition(pages, pages[0].acquisition, is_listed=is_listed)
    for dataset in datasets:
        if len(dataset) > 1 and "Z" in dataset[0].indices:
            raise InputError(
                f"{dataset[0].path} is a stack of {len(dataset)} pages: give it alone, or list "
                "such files with --out-dir"
            )
    return _merge_focus_steps(datasets, is_listed=is_listed)


def _is_renamed_set(datasets: list[list[Page]]) -> bool:
    """Return True if each file found only its own plane of one set, as after renaming."""
    if not all(len(dataset) == 1 and dataset[0].indices for dataset in datasets):
        return False
    pages = [dataset[0] for dataset in datasets]
    sizes = {tuple(page.acquisition.sizes.items()) for page in pages if page.acquisition}
    distinct_indices = {tuple(page.indices.items()) for page in pages}
    return len(sizes) == 1 and len(distinct_indices) == len(pages)


def _set_acquisition(
    pages: list[Page], acquisition: Acquisition | None, *, is_listed: bool
) -> list[Page]:
    """Return the pages with one shared acquisition, which is a subset if `is_listed`."""
    if acquisition and is_listed:
        acquisition = replace(acquisition, is_subset=True)
    return [replace(page, acquisition=acquisition) for page in pages]


def _merge_focus_steps(datasets: list[list[Page]], *, is_listed: bool) -> list[Page]:
    """Add the axes that span files to those that each file has itself."""
    first_pages = [dataset[0] for dataset in datasets]
    largest_dataset = max(datasets, key=len)
    acquisition = largest_dataset[0].acquisition or Acquisition()
    named_axes = find_named_axes([page.path for page in first_pages], is_listed=is_listed)
    has_z_order = named_axes is not None
    named_axes = named_axes or _find_channel_axis(first_pages)
    if named_axes is None and len(largest_dataset) == 1:
        return [_remove_axes(page) for page in first_pages]
    named_axes = named_axes or NamedAxes({"Z": list(range(len(datasets)))})

    file_axes = {axis: indices for axis, indices in named_axes.indices.items() if any(indices)}
    file_sizes = {axis: max(indices) + 1 for axis, indices in file_axes.items()}
    page_sizes = acquisition.sizes if len(largest_dataset) > 1 else {}
    merged_sizes = page_sizes | file_sizes
    sizes = {axis: merged_sizes[axis] for axis in AXES if merged_sizes.get(axis)}
    pages = []
    for file_index, dataset in enumerate(datasets):
        file_indices = {axis: indices[file_index] for axis, indices in file_axes.items()}
        for page in dataset:
            page_indices = page.indices if page_sizes else {}
            pages.append(replace(page, indices=page_indices | file_indices))
    if "C" in file_axes:
        acquisition = _merge_channels(acquisition, pages, named_axes.channel_names)
    z_step = acquisition.z_step if named_axes.is_z_consecutive else None
    acquisition = replace(acquisition, sizes=sizes, has_z_order=has_z_order, z_step=z_step)
    return [replace(page, acquisition=acquisition) for page in pages]


def _remove_axes(page: Page) -> Page:
    """Return a page whose order and spacing are not known from its own metadata."""
    if page.acquisition is None:
        return page
    acquisition = replace(page.acquisition, sizes={}, has_z_order=False, z_step=None)
    return replace(page, acquisition=acquisition, indices={})


def _get_channel(page: Page) -> dict[str, str]:
    """Return the channel attributes of a page whose file has one channel, else {}."""
    channels = page.acquisition.channels if page.acquisition else ()
    return channels[0] if len(channels) == 1 else {}


def _find_channel_axis(pages: list[Page]) -> NamedAxes | None:
    """Group independent OME files by their channel names, if those differ and repeat."""
    names = [_get_channel(page).get("Name", "") for page in pages]
    distinct_names = list(dict.fromkeys(names))
    if not all(names) or len(distinct_names) in (1, len(names)):
        return None
    z_indices = rank_within_groups(names, range(len(names)))
    return NamedAxes({"C": [distinct_names.index(name) for name in names], "Z": z_indices})


def _merge_channels(
    acquisition: Acquisition, pages: list[Page], names: tuple[str, ...]
) -> Acquisition:
    """Collect the attributes and the LUT of each channel from one of its files."""
    by_channel = {page.indices["C"]: page for page in pages}
    channel_pages = [by_channel[index] for index in sorted(by_channel)]
    channels = [{"Name": name} for name in names] or list(map(_get_channel, channel_pages))
    colormaps = [page.acquisition.colormap for page in channel_pages if page.acquisition]
    luts = [
        (colormap >> 8).astype("uint8")
        for colormap in colormaps
        if colormap is not None and colormap.shape == (3, 256)
    ]
    return replace(
        acquisition,
        channels=tuple(channels) if any(channels) else (),
        channel_luts=tuple(luts) if len(luts) == len(channel_pages) else (),
        colormap=None,
    )
