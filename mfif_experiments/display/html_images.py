"""Convert arrays to HTML `img` elements."""

import base64
from html import escape

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack.pixels import RGB_CHANNEL_COUNT

#: Wider images are downsampled to this width, which is their resolution in the enlarged view.
MAX_IMAGE_WIDTH_PIXELS = 1100
#: An image that is at least this many times narrower is upsampled by an integer factor, to about
#: half that width, so that a browser's interpolation does not blur its pixels.
MIN_UPSAMPLING_RATIO = 4
#: Quality 90, without chroma subsampling.
_JPEG_PARAMETERS = [
    cv2.IMWRITE_JPEG_QUALITY,
    90,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
]


def convert_to_rgb(image: NDArray) -> NDArray:
    """Convert an image, a mask or a map to 8-bit RGB.

    Args:
        image: Shape (height, width), (height, width, 1) or (height, width, 3). Values of any dtype
            other than uint8 are clipped to the range from 0 (black) to 1 (white).

    Returns:
        A contiguous uint8 array of shape (height, width, 3), which may share memory with `image`.
    """
    if image.dtype != np.uint8:
        clipped = np.clip(image.astype(np.float32), 0, 1)
        image = np.rint(255 * clipped).astype(np.uint8)
    rgb_shape = (*image.shape[:2], RGB_CHANNEL_COUNT)
    rgb = np.broadcast_to(np.atleast_3d(image), rgb_shape)
    return np.ascontiguousarray(rgb)


def build_image_tag(image: NDArray, alt_text: str, style: str = "") -> str:
    """Encode an image as JPEG, in an element that fills the width of its parent.

    Args:
        image: Any array that `convert_to_rgb` accepts.
        alt_text: The alternative text, as plain text.
        style: Additional CSS declarations.

    Returns:
        An `img` element whose source is a data URL.
    """
    rgb = _resize_for_display(convert_to_rgb(image))
    height, width = rgb.shape[:2]
    _, jpeg = cv2.imencode(".jpg", rgb[..., ::-1], _JPEG_PARAMETERS)
    base64_text = base64.b64encode(jpeg.tobytes()).decode()
    return (
        f'<img class="dark-light" alt="{escape(alt_text)}" width="{width}" '
        f'height="{height}" style="width:100%;height:auto;{style}" '
        f'src="data:image/jpeg;base64,{base64_text}">'
    )


def _resize_for_display(rgb: NDArray) -> NDArray:
    """Downsample a wide image, upsample a very narrow one, and return any other unchanged."""
    ratio = MAX_IMAGE_WIDTH_PIXELS / rgb.shape[1]
    if ratio < 1:
        return cv2.resize(rgb, None, fx=ratio, fy=ratio, interpolation=cv2.INTER_AREA)
    if ratio >= MIN_UPSAMPLING_RATIO:
        factor = int(ratio / 2)
        return cv2.resize(rgb, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
    return rgb
