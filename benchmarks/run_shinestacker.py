"""Run shinestacker, which has no headless command, through its scripting interface.

Usage: python run_shinestacker.py FRAME_DIRECTORY OUTPUT_PATH [--align]

The result has the file format of the frames, whatever the suffix of OUTPUT_PATH.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import shinestacker


def main() -> None:
    """Align and balance the frames if asked, and fuse them by pyramid, all with the defaults."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frame_directory", type=Path)
    parser.add_argument("output_path", type=Path)
    parser.add_argument("--align", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.output_path.parent) as work_directory:
        input_path = str(args.frame_directory.resolve())
        job = shinestacker.StackJob("job", work_directory, input_path, log_file=None)
        if args.align:
            actions = [shinestacker.AlignFrames(), shinestacker.BalanceFrames()]
            job.add_action(shinestacker.CombinedActions("aligned", actions))
        fusion = shinestacker.PyramidAutoStack()
        job.add_action(shinestacker.FocusStack("fused", fusion, plot_stack=False))
        job.run()
        (result_path,) = Path(work_directory, "fused").iterdir()
        shutil.move(result_path, args.output_path)


if __name__ == "__main__":
    main()
