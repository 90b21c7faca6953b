"""Validate two sources and their fused images, and prepare them for scoring."""

from collections.abc import Callable, Sequence

from numpy.typing import NDArray

from mfif_core.metrics.data_range import infer_data_ranges
from mfif_core.metrics.gray_levels import to_gray_levels
from mfif_core.metrics.source_groups import group_by_sources
from mfif_stack import pixels
from mfif_stack.errors import InputError
from mfif_stack.threads import parallel_map

#: The smallest side of an image that can be scored, in pixels: that of the largest SSIM window.
MIN_SIDE_PIXELS = 11


class ScoreInputs:
    """Two sources and their fused images, on the scale and in the geometry that the scores assume.

    Args:
        images: Source A, source B, at least one fused image and, with `with_truth`, the ground
            truth. They have one size, but may differ in dtype and channels.
        names: The name of each image in error messages.
        data_range: The value of white in images that are not uint8; None infers it.
        align_sources: Returns the two sources as `fuse` would align them.
        with_truth: Whether the last of `images` is the ground truth.

    Attributes:
        fused: The gray levels of each fused image.
        truth: The gray levels of the ground truth, or None.
        color_images: The fused images and then the ground truth, as given but without alpha.
        data_ranges: The value of white in each of `color_images`.
        groups: Which version of the sources each fused image is scored against.
        aligned_indices: The indices in `fused` of the images that were fused after alignment.

    Raises:
        InputError: An image is invalid, too small, of another size, uniform, or on an ambiguous
            intensity scale.
    """

    def __init__(
        self,
        images: list[NDArray],
        names: list[str],
        data_range: float | None,
        align_sources: Callable[[list[NDArray]], list[NDArray]],
        *,
        with_truth: bool = False,
    ) -> None:
        """Validate, quantize and group the images."""
        images = _validate_images(images, names)
        data_ranges = infer_data_ranges(images, names, data_range)
        gray_images = parallel_map(
            lambda index: to_gray_levels(images[index], data_ranges[index]), range(len(images))
        )
        for gray, name in zip(gray_images, names, strict=True):
            if gray.min() == gray.max():
                raise InputError(f"{name} has one gray level, for which the scores are undefined")

        def compute_aligned_sources() -> list[NDArray]:
            aligned_sources = align_sources(images[:2])
            return list(map(to_gray_levels, aligned_sources, data_ranges, strict=False))

        self.fused = gray_images[2:]
        self.truth = self.fused.pop() if with_truth else None
        self.color_images = images[2:]
        self.data_ranges = data_ranges[2:]
        self.groups = group_by_sources(gray_images[:2], self.fused, compute_aligned_sources)
        last_group = self.groups[-1]
        self.aligned_indices = last_group.fused_indices if last_group.is_aligned else []


def check_size(
    shape: Sequence[int], name: str, expected_shape: Sequence[int], reference_name: str
) -> None:
    """Check that an image can be scored together with another.

    Args:
        shape: The image's height and width; further axes are ignored.
        name: The image's name in error messages.
        expected_shape: The other image's height and width.
        reference_name: The other image's name in error messages.

    Raises:
        InputError: The sizes differ, or a side is shorter than `MIN_SIDE_PIXELS`.
    """
    size = f"{shape[1]}x{shape[0]}"
    if tuple(shape[:2]) != tuple(expected_shape[:2]):
        expected_size = f"{expected_shape[1]}x{expected_shape[0]}"
        raise InputError(f"{name} is {size}, but {reference_name} is {expected_size}")
    if min(shape[:2]) < MIN_SIDE_PIXELS:
        raise InputError(f"{name} is {size}: the scores need {MIN_SIDE_PIXELS} pixels a side")


def _validate_images(images: list[NDArray], names: list[str]) -> list[NDArray]:
    """Return the images as (height, width, channels) without alpha, if they have one size."""
    color_images = []
    for image, name in zip(images, names, strict=True):
        frame = pixels.validate_frame(image, name)
        color_images.append(pixels.get_color_channels(frame))
    for image, name in zip(color_images, names, strict=True):
        check_size(image.shape, name, color_images[0].shape, names[0])
    return color_images
