"""Draw the README's image from the ray-traced tabletop scene, with the shipped weights."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core import depth_from_focus, fuse, write_image
from mfif_experiments.display.plots import colorize_depth_map
from mfif_experiments.render import tabletop

README_IMAGE_PATH = Path(__file__).with_name("readme.jpg")
#: The white border below a panel, which holds its caption, and on its left and right.
CAPTION_HEIGHT_PIXELS = 46
SIDE_MARGIN_PIXELS = 4
WHITE = (255, 255, 255)
BLACK = (0, 0, 0)


def write_readme_image() -> None:
    """Write a 2x2 grid of the first frame, the last frame, the fused image and the depth map."""
    frames = tabletop.read_frames()
    depth = depth_from_focus(frames).depth
    images = {
        "focused near": frames[0],
        "focused far": frames[-1],
        "mfif fuse": fuse(frames).image,
        "mfif depth: violet is near": colorize_depth_map(depth, 0, len(frames) - 1),
    }
    panels = [_add_caption(image, caption) for caption, image in images.items()]
    top_row = np.hstack(panels[:2])
    bottom_row = np.hstack(panels[2:])
    write_image(README_IMAGE_PATH, np.vstack([top_row, bottom_row]), overwrite=True)


def _add_caption(image: NDArray, caption: str) -> NDArray:
    """Return a copy of an 8-bit RGB image with a white border, and `caption` below it."""
    borders = (0, CAPTION_HEIGHT_PIXELS, SIDE_MARGIN_PIXELS, SIDE_MARGIN_PIXELS)
    panel = cv2.copyMakeBorder(image, *borders, cv2.BORDER_CONSTANT, value=WHITE)
    text_origin = (8, len(image) + 30)
    return cv2.putText(panel, caption, text_origin, cv2.FONT_HERSHEY_SIMPLEX, 0.9, BLACK, 1)


if __name__ == "__main__":
    write_readme_image()
