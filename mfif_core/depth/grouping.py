"""Reduce a stream of aligned frames to a bounded number of images at working size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.depth.distances import FocusAxis, compute_spacing_features
from mfif_core.depth.volume import FocalVolume
from mfif_stack import pixels
from mfif_stack.frames import Frame

#: The limit on the pixel count of one image at working size, since blur grows with resolution.
MAX_WORKING_PIXELS = 800_000
#: The limit on the pixel count of all images together, which bounds the memory of a method.
MAX_WORKING_VOXELS = 10_000_000
#: A stack with more distinct distances is merged into this many groups of adjacent frames. It is
#: the longest stack that BandNet is trained on.
MAX_GROUP_COUNT = 32


def compute_working_factor(height: int, width: int, distance_count: int) -> int:
    """Choose the working size of a stack.

    Args:
        height: Of a frame, in pixels.
        width: Of a frame, in pixels.
        distance_count: The number of distinct focus distances.

    Returns:
        The smallest integer downsampling factor that meets both limits on the pixel count.
    """
    group_count = min(distance_count, MAX_GROUP_COUNT)
    max_pixels = min(MAX_WORKING_PIXELS, MAX_WORKING_VOXELS / group_count)
    return pixels.compute_downsample_factor(height, width, max_pixels)


@dataclass(frozen=True)
class FrameGroups:
    """Frames at working size, of which those at one distance, or at adjacent ones, are merged.

    Attributes:
        images: float32 RGB as (groups, height, width, 3), stretched to span 0 to 1.
        centers: The mean index of each group's distances, among the stack's distinct distances.
        indices: The same for each pixel, with its frames weighted by their sharpness, as
            (groups, height, width). If no frames are merged, it is (groups, 1, 1).
        intensity_range: As in `FocalVolume`.
    """

    images: NDArray
    centers: NDArray
    indices: NDArray
    intensity_range: tuple[float, float]

    def interpolate_centers(self, values: NDArray) -> NDArray:
        """Interpolate a quantity at the centre of each group.

        Args:
            values: The quantity at each distinct distance.

        Returns:
            One value per group.
        """
        return np.interp(self.centers, np.arange(len(values)), values)

    def build_volume(self, axis: FocusAxis) -> FocalVolume:
        """Assign focus values to the groups.

        Args:
            axis: The axis of the stack's distinct distances.

        Returns:
            A volume that shares `images`.
        """
        focus = np.interp(self.indices, np.arange(len(axis.values)), axis.values)
        group_values = self.interpolate_centers(axis.values)
        spacing_features = compute_spacing_features(group_values, is_lens=axis.is_lens)
        return FocalVolume(
            self.images, focus.astype(np.float32), spacing_features, self.intensity_range
        )


def group_frames(
    frames: Iterable[Frame], distance_indices: NDArray, *, is_eight_bit: bool
) -> FrameGroups:
    """Accumulate frames into at most `MAX_GROUP_COUNT` images, holding one frame at a time.

    Args:
        frames: Aligned frames at working size: the reference, then each side of it going outward.
        distance_indices: For each frame's position, the index of its distance among the distinct
            ones.
        is_eight_bit: Only 8-bit frames have a known white level. Others are assumed to span black
            to white.

    Returns:
        The groups, in order of focus.
    """
    distance_count = distance_indices.max() + 1
    group_count = min(distance_count, MAX_GROUP_COUNT)
    group_indices = distance_indices * group_count // distance_count
    merges_frames = group_count < len(distance_indices)
    images: NDArray = np.empty(0)
    for position, image in _fill_invalid_pixels(frames):
        if not images.size:
            shape = image.shape[:2]
            images = np.zeros((group_count, *shape, 3), np.float32)
            sum_count = group_count if merges_frames else 0
            weight_sums, index_sums = np.zeros((2, sum_count, *shape), np.float32)
            reference_max = float(np.abs(image).max()) or 1
        group_index = group_indices[position]
        if merges_frames:  # each pixel of a group is dominated by its sharpest frame
            weight = _compute_sharpness_weight(pixels.to_grayscale(image) / reference_max)
            images[group_index] += cv2.merge([weight] * 3) * image
            weight_sums[group_index] += weight
            index_sums[group_index] += weight * np.float32(distance_indices[position])
        else:
            images[group_index] = image
    centers = np.bincount(group_indices, distance_indices) / np.bincount(group_indices)
    indices = centers.reshape(-1, 1, 1)
    if merges_frames:
        images /= weight_sums[..., None]
        indices = index_sums / weight_sums
    low = float(images.min())
    high = float(images.max())
    images -= low
    images *= 1 / (images.max() or 1)
    intensity_range = (low / 255, high / 255) if is_eight_bit else (0, 1)
    return FrameGroups(images, centers, indices, intensity_range)


def _fill_invalid_pixels(frames: Iterable[Frame]) -> Iterator[tuple[int, NDArray]]:
    """Yield each frame's position and float32 colours, with gaps filled from its neighbour."""
    reference_position: int | None = None
    reference_image: NDArray | int = 0
    neighbor_image: NDArray | int = 0  # transparent pixels of the reference become black
    for frame in frames:
        image = pixels.get_color_channels(frame.image).astype(np.float32)
        if reference_position is None:
            reference_position = frame.position
            reference_image = image
        elif abs(frame.position - reference_position) == 1:  # the first frame of a side
            neighbor_image = reference_image
        if pixels.has_alpha(frame.image):
            np.copyto(image, neighbor_image, where=frame.image[..., -1:] == 0)
        if frame.valid_mask is not None:
            cv2.copyTo(np.asarray(neighbor_image), (~frame.valid_mask).view(np.uint8), image)
        neighbor_image = image
        yield frame.position, image


def _compute_sharpness_weight(gray: NDArray) -> NDArray:
    """Return the fourth power of the local energy of the Laplacian, with a positive floor."""
    detail = cv2.Laplacian(cv2.GaussianBlur(gray, (0, 0), 0.7), -1)
    energy = cv2.GaussianBlur(detail * detail, (0, 0), 2.5) * 1e3 + 1e-4
    return np.square(np.square(energy))
