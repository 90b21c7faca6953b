"""The validation of a frame, and the conversions of one that several steps need."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack.errors import InputError
from mfif_stack.scratch import Allocator

#: The weights of R, G and B in BT.601 luma, with the digits of MATLAB's `rgb2gray`.
LUMA_WEIGHTS = np.array([0.298936021293775, 0.587043074451121, 0.114020904255103])
#: The number of array axes of an image without and with a channel axis.
GRAYSCALE_NDIM = 2
COLOR_NDIM = 3
#: The length of the channel axis of a color image without and with alpha.
RGB_CHANNEL_COUNT = 3
RGBA_CHANNEL_COUNT = 4
#: The largest accepted frame area. A file's header is checked against it before any decoding.
MAX_PIXELS = 500_000_000
#: The longest accepted side. OpenCV's warps address pixels with signed 16-bit integers.
MAX_SIDE_PIXELS = 32_000
#: The supported dtypes and channel counts, with their names in messages.
DTYPE_LABELS = {
    "uint8": "8-bit",
    "uint16": "16-bit",
    "float16": "half-float",
    "float32": "float",
    "float64": "double-float",
    "int8": "signed 8-bit",
    "int16": "signed 16-bit",
    "int32": "signed 32-bit",
    "uint32": "32-bit",
}
CHANNEL_LABELS = {1: "grey", 2: "grey with alpha", 3: "RGB", 4: "RGBA"}
#: The dtypes that OpenCV resamples, and its depth code for each.
OPENCV_DEPTHS = {
    np.dtype("u1"): cv2.CV_8U,
    np.dtype("u2"): cv2.CV_16U,
    np.dtype("f4"): cv2.CV_32F,
    np.dtype("f8"): cv2.CV_64F,
}

_ALPHA_CHANNEL_COUNTS = 2, RGBA_CHANNEL_COUNT


@dataclass(frozen=True)
class Layout:
    """The size and type of a frame, which every frame of a stack must share.

    Attributes:
        height, width: The size in pixels.
        channel_count: The number of channels, including alpha.
        dtype: NumPy's name of the dtype, such as "uint8".
    """

    height: int
    width: int
    channel_count: int
    dtype: str

    @classmethod
    def from_image(cls, image: NDArray) -> Layout:
        """Describe an array.

        Args:
            image: (height, width) or (height, width, channels).

        Returns:
            Its layout, which is not validated.
        """
        channel_count = image.shape[2] if image.ndim == COLOR_NDIM else 1
        return cls(image.shape[0], image.shape[1], channel_count, image.dtype.name)

    def validate(self, name: str) -> None:
        """Check that a frame with this layout is supported.

        Args:
            name: The frame's name in the error message.

        Raises:
            InputError: The channel count or the dtype is unsupported, or the frame is empty or
                too large.
        """
        size = f"{self.width}x{self.height}"
        if self.channel_count not in CHANNEL_LABELS:
            raise InputError(
                f"{name} has {self.channel_count} channels: "
                "a frame is height x width, grey, RGB or RGBA"
            )
        if self.dtype not in DTYPE_LABELS:
            raise InputError(f"{name} holds {self.dtype}: use floats, or integers of 8 to 32 bits")
        is_unusual_integer = "int" in self.dtype and np.dtype(self.dtype) not in OPENCV_DEPTHS
        if is_unusual_integer and self.channel_count in _ALPHA_CHANNEL_COUNTS:
            raise InputError(f"{name} holds {self.dtype} with alpha: use uint8, uint16 or float")
        pixel_count = self.width * self.height
        if not pixel_count:
            raise InputError(f"{name} is empty ({size})")
        if pixel_count > MAX_PIXELS or max(self.width, self.height) > MAX_SIDE_PIXELS:
            raise InputError(
                f"{name} is {size}: the limit is {MAX_PIXELS // 10**6} megapixels a frame "
                f"and {MAX_SIDE_PIXELS} pixels a side"
            )

    def validate_match(self, name: str, other: Layout, other_name: str) -> None:
        """Check that two valid layouts are equal.

        Args:
            name: This frame's name in the error message.
            other: The expected layout.
            other_name: The name of the frame that has it.

        Raises:
            InputError: The size, the channel count or the dtype differs.
        """
        for actual, expected in zip(self.format_labels(), other.format_labels(), strict=True):
            if actual != expected:
                raise InputError(f"{name} is {actual}, but {other_name} is {expected}")

    def format_labels(self) -> tuple[str, str, str]:
        """Describe a valid layout for a message.

        Returns:
            The size, the channels and the dtype, such as ("640x480", "RGB", "8-bit").
        """
        return (
            f"{self.width}x{self.height}",
            CHANNEL_LABELS[self.channel_count],
            DTYPE_LABELS[self.dtype],
        )


def validate_frame(image: object, name: str, *, allow_nan: bool = False) -> NDArray:
    """Check that `image` is a supported frame.

    Args:
        image: Anything that `np.asarray` accepts.
        name: The frame's name in the error message.
        allow_nan: Accept NaN and infinity.

    Returns:
        A C-contiguous array in native byte order; `image` itself if it is one.

    Raises:
        InputError: The shape or the dtype is unsupported, or a value is not finite.
    """
    array = np.asarray(image)
    if array.ndim not in (GRAYSCALE_NDIM, COLOR_NDIM):
        raise InputError(f"{name} has shape {array.shape}: a frame is height x width (x channels)")
    Layout.from_image(array).validate(name)
    if array.dtype.kind == "f" and not allow_nan:
        extremes = [array.min(), array.max()]
        if not np.isfinite(extremes).all():
            raise InputError(f"{name} holds NaN or infinity")
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


def get_max_value(image: NDArray) -> float:
    """Return the value of full intensity, and of full opacity.

    Args:
        image: Any array. Only its dtype is read.

    Returns:
        1 for floats, and the dtype's maximum for integers.
    """
    return 1.0 if image.dtype.kind == "f" else float(np.iinfo(image.dtype).max)


def saturate_cast(values: NDArray, dtype: np.dtype) -> NDArray:
    """Convert to `dtype` without rescaling.

    Args:
        values: Any numeric array.
        dtype: The result's dtype. For an integer type, values are rounded and clipped to its range.

    Returns:
        The converted array; `values` itself if it already has that dtype.
    """
    if dtype.kind in "iu" and values.dtype != dtype:
        limits = np.iinfo(dtype)
        values = np.clip(np.rint(values), limits.min, limits.max)
    return values.astype(dtype, copy=False)


def compute_median(values: NDArray) -> Any:
    """Compute a median without `np.median`, whose import of `numpy.ma` costs the command 15 ms.

    Args:
        values: A non-empty array of any shape.

    Returns:
        The median of all elements, as a NumPy scalar.
    """
    ordered = np.sort(values, axis=None)
    return (ordered[ordered.size // 2] + ordered[(ordered.size - 1) // 2]) / 2


def has_alpha(image: NDArray) -> bool:
    """Test for an alpha channel.

    Args:
        image: A frame.

    Returns:
        True if it has 2 or 4 channels, of which the last is alpha.
    """
    return image.ndim == COLOR_NDIM and image.shape[2] in _ALPHA_CHANNEL_COUNTS


def is_opaque(image: NDArray) -> bool:
    """Test for the absence of transparency.

    Args:
        image: A frame.

    Returns:
        True if it has no alpha channel, or its alpha is at the maximum everywhere.
    """
    return not has_alpha(image) or bool(image[..., -1].min() >= get_max_value(image))


def get_color_channels(image: NDArray) -> NDArray:
    """Drop a frame's alpha channel, if it has one.

    Args:
        image: A frame.

    Returns:
        A view of shape (height, width, 1) or (height, width, 3).
    """
    return image[..., :-1] if has_alpha(image) else np.atleast_3d(image)


def to_grayscale(image: NDArray) -> NDArray:
    """Compute a frame's BT.601 luma.

    Args:
        image: A frame. Its alpha is ignored.

    Returns:
        (height, width) float32, unrounded and on the image's own scale. It is a view if the image
        is already grayscale float32.
    """
    image = get_color_channels(image).astype(np.float32, copy=False)
    return image[..., 0] if image.shape[2] == 1 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def compute_downsample_factor(height: int, width: int, max_pixels: float) -> int:
    """Choose the factor for `downsample`.

    Args:
        height: The image's height in pixels.
        width: Its width in pixels.
        max_pixels: The largest allowed area of the result.

    Returns:
        The smallest factor that meets `max_pixels`, but at most the shorter side.
    """
    factor = np.ceil(np.sqrt(height * width / max_pixels))
    return min(int(factor), height, width)


def downsample(image: NDArray, factor: int) -> NDArray:
    """Average square blocks of pixels. Incomplete blocks at the bottom and right are dropped.

    Args:
        image: An image in one of `OPENCV_DEPTHS`.
        factor: The side of a block in pixels.

    Returns:
        An image of (height // factor, width // factor); `image` itself for a factor of 1.
    """
    if factor == 1:
        return image
    half_factor, remainder = divmod(factor, 2)
    if half_factor > 1 and not remainder:  # OpenCV is several times as fast for a factor of 2
        return downsample(downsample(image, 2), half_factor)
    height = image.shape[0] // factor
    width = image.shape[1] // factor
    complete_blocks = image[: height * factor, : width * factor]
    return cv2.resize(complete_blocks, (width, height), interpolation=cv2.INTER_AREA)


def upsample(
    plane: NDArray,
    factor: int,
    height: int,
    width: int,
    interpolation: int,
    allocate: Allocator = np.empty,
) -> NDArray:
    """Undo `downsample`. The last row and column are replicated for the blocks that it dropped.

    Args:
        plane: An image or a map in one of `OPENCV_DEPTHS`.
        factor: The magnification.
        height: The most rows of the result.
        width: The most columns of the result.
        interpolation: One of OpenCV's `INTER_*` flags.
        allocate: Provides the memory of the result.

    Returns:
        The magnified plane, cropped to (height, width). It keeps any channel axis.
    """
    if len(plane) * factor < height or plane.shape[1] * factor < width:
        plane = cv2.copyMakeBorder(plane, 0, 1, 0, 1, cv2.BORDER_REPLICATE)
    shape = (len(plane) * factor, plane.shape[1] * factor, *plane.shape[2:])
    magnified = cv2.resize(plane, None, allocate(shape, plane.dtype), factor, factor, interpolation)
    return magnified[:height, :width]


def premultiply_alpha(image: NDArray) -> NDArray:
    """Multiply the color channels by alpha, which is the form to resample.

    Args:
        image: A frame with straight alpha.

    Returns:
        A float32 copy on the image's own scale.
    """
    out = image.astype(np.float32)
    out[..., :-1] *= out[..., -1:] / get_max_value(image)
    return out


def unpremultiply_declared_alpha(image: NDArray) -> NDArray:
    """Undo the premultiplication that a file declares, unless its pixels contradict that.

    Args:
        image: A frame with alpha, as it was decoded.

    Returns:
        The frame with straight alpha; `image` itself if an unsigned color value exceeds its alpha.
    """
    is_mislabeled = image.dtype.kind == "u" and (image[..., :-1] > image[..., -1:]).any()
    return image if is_mislabeled else unpremultiply_alpha(image)


def unpremultiply_alpha(image: NDArray, like: NDArray | None = None) -> NDArray:
    """Divide the color channels by alpha, wherever that is positive.

    Args:
        image: A frame with premultiplied alpha.
        like: An array with the dtype, and so the scale, of the result; by default `image`.

    Returns:
        A copy with straight alpha.
    """
    like = image if like is None else like
    out = image.astype(np.float32)
    alpha = out[..., -1:] / get_max_value(like)
    np.divide(out[..., :-1], alpha, out=out[..., :-1], where=alpha > 0)
    return saturate_cast(out, like.dtype)
