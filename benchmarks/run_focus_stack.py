"""Run the PyPI package focus-stack through its class, since its command also starts a viewer.

Usage: python run_focus_stack.py FRAME_DIRECTORY OUTPUT_PATH [--align]
"""

import argparse
from pathlib import Path

import cv2
from focus_stack.focus_stack import FocusStacker


def main() -> None:
    """Align the frames if asked, and fuse them by the largest Laplacian, with the defaults."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frame_directory", type=Path)
    parser.add_argument("output_path")
    parser.add_argument("--align", action="store_true")
    args = parser.parse_args()
    frame_paths = sorted(str(path) for path in args.frame_directory.iterdir() if path.is_file())
    stacker = FocusStacker()
    if not args.align:
        stacker._align_images = list  # it has no option for this
    cv2.imwrite(args.output_path, stacker.focus_stack(frame_paths))


if __name__ == "__main__":
    main()
