"""Define the commands and options of `mfif`. Nothing that is imported here may import NumPy."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Mapping, Sequence
from pathlib import Path

from mfif_core import __version__
from mfif_core.depth import DEPTH_METHODS
from mfif_core.fusion import METHODS
from mfif_stack.modality import Modality

_CROP_HELP = "keep only the area that every frame covers"


def build_parser() -> ArgumentParser:
    """Build the parser of all commands.

    Returns:
        A parser whose result has `command`, the name of the command's module in this package.
    """
    parser = ArgumentParser(prog="mfif", description="Focus stacking and depth from focus.")
    parser.add_argument("--version", action="version", version=f"mfif {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    commands = [
        ("fuse", "fuse differently focused frames into one sharp image", _add_fuse_arguments),
        ("depth", "estimate depth from differently focused frames", _add_depth_arguments),
        ("score", "score a fused image against its two sources", _add_score_arguments),
        ("compare", "score several methods on a set of pairs", _add_compare_arguments),
    ]
    for name, summary, add_arguments in commands:
        subparser = subparsers.add_parser(
            name, help=summary, description=f"{summary.capitalize()}."
        )
        subparser.set_defaults(command=name)
        add_arguments(subparser)
    return parser


def _add_fuse_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mfif fuse`."""
    _add_output_arguments(
        parser, "the result: .tif, .png or .jpg", ("tif", "ome.tif", "png", "jpg")
    )
    parser.add_argument(
        "--index", type=Path, metavar="FILE", help="also write each pixel's frame index, from 0"
    )
    parser.add_argument(
        "--exact", action="store_true", help="copy each pixel from one frame; repaint nothing"
    )
    parser.add_argument(
        "--no-repaint", action="store_true", help="blend the frames, but repaint nothing"
    )
    parser.add_argument("--crop", action="store_true", help=_CROP_HELP)
    parser.add_argument(
        "--reference",
        type=int,
        metavar="N",
        help="the frame, from 0, whose geometry is kept (default: the middle one)",
    )
    parser.add_argument(
        "--aligned", type=Path, metavar="DIR", help="also write the aligned frames, for retouching"
    )
    _add_stack_arguments(parser, METHODS)


def _add_depth_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mfif depth`."""
    _add_output_arguments(parser, "the depth: a float .tif", ("tif", "ome.tif"))
    parser.add_argument(
        "--distances",
        metavar="LIST_OR_FILE",
        help="each frame's focus distance, as 0.1,0.3,inf or a text file "
        "(default: a microscope file's z positions, or else frame indices from 0)",
    )
    parser.add_argument(
        "--distance-type",
        choices=("stage", "lens"),
        help="whether the distances are a stage's positions or a lens's focus distances "
        "(default: inferred from the frames)",
    )
    parser.add_argument(
        "--uncertainty", type=Path, metavar="FILE", help="also write its deviation: a float .tif"
    )
    parser.add_argument(
        "--preview", type=Path, metavar="FILE", help="also write a colour image with a scale bar"
    )
    parser.add_argument(
        "--fill",
        action="store_true",
        help="write the best estimate, not NaN, where it is not known",
    )
    parser.add_argument("--crop", action="store_true", help=_CROP_HELP)
    _add_stack_arguments(parser, DEPTH_METHODS)


def _add_score_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mfif score`."""
    for name in ("A", "B", "FUSED"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--json", action="store_true", help="print the scores as JSON, unrounded")
    _add_metric_arguments(parser)


def _add_compare_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mfif compare`."""
    parser.add_argument(
        "sources",
        nargs="+",
        type=Path,
        metavar="SOURCES",
        help="a directory of pairs, or two directories with one side each",
    )
    parser.add_argument(
        "--outputs",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="DIR",
        help="directories of other programs' results",
    )
    parser.add_argument(
        "--methods",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help=f"{', '.join(METHODS)}, dtmstack-exact",
    )
    parser.add_argument(
        "--truth", type=Path, metavar="DIR", help="the all-in-focus images, for PSNR and SSIM"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        action="append",
        default=[],
        help="write each pair's scores to a .csv, or the means to a .md or .tex",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace existing tables")
    _add_metric_arguments(parser)


def _add_output_arguments(parser: ArgumentParser, output_help: str, formats: Sequence[str]) -> None:
    """Add -o, and the batch options --out-dir and --format."""
    destination = parser.add_mutually_exclusive_group(required=True)
    destination.add_argument("-o", "--output", type=Path, metavar="FILE", help=output_help)
    destination.add_argument(
        "--out-dir",
        type=Path,
        metavar="DIR",
        help="process each input separately, into a file named after it in DIR",
    )
    parser.add_argument("--format", choices=formats, help="the format of the files in --out-dir")


def _add_stack_arguments(parser: ArgumentParser, methods: Mapping[str, str]) -> None:
    """Add the arguments that `fuse` and `depth` share. The first of `methods` is the default."""
    parser.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        metavar="DIRECTORY_OR_FILES",
        help="a directory, a multi-page TIFF, or the frames in order of focus",
    )
    parser.add_argument(
        "--method",
        default=next(iter(methods)),
        metavar="NAME",
        help=f"{', '.join(methods)} (default: %(default)s)",
    )
    parser.add_argument(
        "--weights", type=Path, metavar="FILE", help="weights in place of the shipped ones"
    )
    parser.add_argument("--device", default="cpu", help="cpu (default) or cuda")
    _add_thread_argument(parser)
    parser.add_argument(
        "--modality",
        choices=[modality.value for modality in Modality],
        help="how the stack was acquired (default: inferred from it)",
    )
    parser.add_argument("--no-align", action="store_true", help="do not correct motion or exposure")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace existing results (never an input)"
    )


def _add_thread_argument(parser: ArgumentParser) -> None:
    """Add --threads, which every command has."""
    parser.add_argument(
        "--threads",
        type=_parse_thread_count,
        metavar="N",
        help="the most worker threads (default: one for each core)",
    )


def _parse_thread_count(text: str) -> int:
    """Convert the value of --threads, or raise ArgumentTypeError."""
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number of at least 1, but got {text!r}")
    return int(text)


def _add_metric_arguments(parser: ArgumentParser) -> None:
    """Add the arguments that `score` and `compare` share."""
    parser.add_argument(
        "--scores",
        type=lambda text: text.split(","),
        metavar="NAMES",
        help="all, or names such as Q_G,Q_CV (default: Q_MI,Q_G,Q_Y,Q_CB)",
    )
    parser.add_argument(
        "--data-range",
        type=float,
        metavar="WHITE",
        help="the value of white in files that are not 8-bit",
    )
    _add_thread_argument(parser)
