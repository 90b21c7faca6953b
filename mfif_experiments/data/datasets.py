"""The public data sets: their files, their credits, and their substitutes if not downloaded."""

import csv
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
from numpy.typing import NDArray

from mfif_experiments import REPOSITORY_ROOT
from mfif_experiments.data.checksums import compute_digest
from mfif_experiments.render import builtin
from mfif_stack.errors import InputError

#: The start of the credit of a built-in scene that is shown instead of a missing stack.
SUBSTITUTE_PREFIX = "In place of"
#: The largest number of frames in such a scene, and their (width, height) in pixels.
MAX_SUBSTITUTE_FRAME_COUNT = 6
SUBSTITUTE_SIZE = (320, 320)


@dataclass(frozen=True)
class Source:
    """The origin of a downloaded data set.

    Attributes:
        title: The set's name in captions.
        citation: The publication or repository to credit.
        terms: What is known about the licence.
    """

    title: str
    citation: str
    terms: str


@dataclass(frozen=True)
class StackSet:
    """The files of the manifest that form one set of stacks.

    Attributes:
        prefix: The common start of the files' paths below the data root.
        parse_stack_name: Maps such a path to the name of the stack that the file belongs to.
    """

    prefix: str
    parse_stack_name: Callable[[str], str]


@dataclass(frozen=True)
class Example:
    """A stack to show in a figure.

    Attributes:
        frames: The frames, in order of focus.
        credit: A caption that names their source.
    """

    frames: list[NDArray]
    credit: str


#: The downloadable sets, by their directory below the data root.
SOURCES = {
    "lytro": Source(
        "Lytro",
        "Nejati, Samavi and Shirani, Information Fusion 25, 2015",
        "No licence is stated; the authors ask for this citation.",
    ),
    "nature": Source(
        "Nature",
        "Zhang, Bai and Wang, Information Fusion 35, 2017",
        "Research use only. This copy comes with Nie et al., Neurocomputing 465, 2021.",
    ),
    "mffw": Source(
        "MFFW", "Xu, Wei, Zhang, Liu and Zhang, arXiv:2002.04780, 2020", "No licence is stated."
    ),
    "train": Source(
        "ECSSD (odd-numbered half)",
        "Shi, Yan, Xu and Jia, IEEE TPAMI 38(4), 2016",
        "A third party's copy, which states no licence.",
    ),
    "fused-by-authors": Source(
        "Published outputs",
        "Liu et al., Information Fusion 64, 2020; Ma et al., IEEE TIP 29, 2020",
        "MMF-Net's are under the MIT licence; for the survey's, see its repository.",
    ),
    "stacks": Source(
        "Real stacks",
        "Petteri Aimonen's focus-stack (pcb, pcb-depthmap); lucalista/shinestacker (amber); "
        "Ganj, Su and Guo, HybridDepth, WACV 2025 (phone)",
        "Their repositories state MIT, LGPL-3.0 (for the code) and GPL-3.0 in turn.",
    ),
    "mobile-depth": Source(
        "Mobile Depth",
        "Suwajanakorn, Hernandez and Seitz, CVPR 2015",
        "Third parties' copies; the official archive's terms are unconfirmed.",
    ),
    "hci": Source(
        "HCI",
        "Ashfaq and Mahmood, Pattern Recognition 170, 2026",
        "No licence is stated. The scenes seem to be those of Honauer et al., ACCV 2016.",
    ),
    "rgbd": Source(
        "NYU Depth v2 (every ninth pair) and Middlebury stereo",
        "Silberman et al., ECCV 2012; Scharstein and Szeliski, CVPR 2003; Scharstein and Pal, 2007",
        "Third parties' copies: NYU's states no licence, and Middlebury's states BSD 3-clause.",
    ),
    "fod500-depth": Source(
        "The depth maps of FoD500's 100 test scenes, and a third party's predictions for five",
        "Maximov, Galim and Leal-Taixe, CVPR 2020",
        "A third party's copy; the data set's own repository is under the MIT licence.",
    ),
    "dfv-by-authors": Source(
        "The DFV authors' depth maps of two Mobile Depth scenes",
        "Yang, Huang and Zhou, CVPR 2022",
        "For the terms, see their repository, fuy34/DFV.",
    ),
}

#: The sets of stacks. The order determines the seeds of their substitutes, so append new ones.
STACK_SETS = {
    "lytro": StackSet("lytro/lytro-", lambda path: path.split("-")[1]),
    "nature": StackSet("nature/", lambda path: path.split("-")[1].zfill(2)),
    "mffw": StackSet("mffw/pairs/", lambda path: path.split("/")[2]),
    "lytro-triples": StackSet("lytro/triple/", lambda path: path.split("-")[1]),
    "mffw-series": StackSet("mffw/series/", lambda path: path.split("/")[2]),
    "stacks": StackSet("stacks/", lambda path: path.split("/")[1]),
    "mobile-depth": StackSet("mobile-depth/", lambda path: path.split("/")[1]),
    "hci": StackSet("hci/", lambda path: path.split("/")[1]),
}


def get_data_root() -> Path:
    """Get the directory of the downloaded data.

    Returns:
        `$MFIF_DATA`, or else `data/` in the repository. It need not exist.
    """
    return Path(os.environ.get("MFIF_DATA") or REPOSITORY_ROOT / "data")


@cache
def read_manifest() -> dict[str, dict[str, str]]:
    """Read `manifest.tsv`, the list of all downloadable files.

    Returns:
        For each path below the data root, its row: `file` (that path), `repo`, `commit`, `path`
        (in that repository), `bytes` and `sha256`.
    """
    with Path(__file__).with_name("manifest.tsv").open(encoding="utf-8") as file:
        return {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}


def list_files(dataset: str) -> list[str]:
    """List the files of a set, whether or not they are downloaded.

    Args:
        dataset: A key of `STACK_SETS` or, failing that, of `SOURCES`.

    Returns:
        The sorted paths below the data root.

    Raises:
        InputError: If `dataset` is unknown.
    """
    if dataset not in STACK_SETS and dataset not in SOURCES:
        raise InputError(f"unknown data set {dataset!r}: choose from {', '.join(STACK_SETS)}")
    prefix = STACK_SETS[dataset].prefix if dataset in STACK_SETS else f"{dataset}/"
    return sorted(name for name in read_manifest() if name.startswith(prefix))


def list_stacks(dataset: str) -> dict[str, list[str]]:
    """Group the image files of a set by stack.

    Args:
        dataset: A key of `STACK_SETS`.

    Returns:
        For each stack name, in sorted order, its frames' paths below the data root.

    Raises:
        InputError: If `dataset` is unknown.
    """
    files = list_files(dataset)
    if dataset == "hci":  # its frame numbers are not zero-padded, and 2 must precede 10
        files.sort(key=len)
    files_by_stack = defaultdict(list)
    for file in files:
        if not file.endswith((".mat", ".txt")):
            stack_name = STACK_SETS[dataset].parse_stack_name(file)
            files_by_stack[stack_name].append(file)
    return dict(sorted(files_by_stack.items()))


def is_available(dataset: str) -> bool:
    """Check whether a set is downloaded, without verifying its checksums.

    Args:
        dataset: As in `list_files`.

    Returns:
        True if all of its files exist.

    Raises:
        InputError: If `dataset` is unknown.
    """
    data_root = get_data_root()
    return all((data_root / file).is_file() for file in list_files(dataset))


def compute_checksum(dataset: str) -> str:
    """Identify a set's contents from the manifest, which `get_verified_path` enforces.

    Args:
        dataset: As in `list_files`. It need not be downloaded.

    Returns:
        A digest of its files' SHA-256 values.

    Raises:
        InputError: If `dataset` is unknown.
    """
    manifest = read_manifest()
    digests = "".join(manifest[file]["sha256"] for file in list_files(dataset))
    return compute_digest(digests.encode())


def get_verified_path(name: str) -> Path:
    """Locate a downloaded file, and verify its SHA-256.

    Args:
        name: A path of the manifest, relative to the data root.

    Returns:
        The file's path, including the data root.

    Raises:
        InputError: If the file is missing, or differs from the published one.
    """
    path = get_data_root() / name
    if not path.is_file():
        raise InputError(f"{path} is missing: run `make data`")
    if hashlib.sha256(path.read_bytes()).hexdigest() != read_manifest()[name]["sha256"]:
        raise InputError(f"{path} is not the published file: run `make data`")
    return path


def load_stack(dataset: str, name: str) -> list[NDArray]:
    """Read the frames of one downloaded stack.

    Args:
        dataset: A key of `STACK_SETS`, such as "lytro".
        name: A key of `list_stacks(dataset)`, such as "05".

    Returns:
        The frames, in the order of their file names.

    Raises:
        InputError: If the set or the stack is unknown, or a file is missing or modified.
    """
    from mfif_stack.io.reading import read_image  # deferred: training needs no format libraries

    stacks = list_stacks(dataset)
    if name not in stacks:
        raise InputError(f"{dataset} has no stack {name!r}: choose from {', '.join(stacks)}")
    return [read_image(get_verified_path(file)) for file in stacks[name]]


def example(dataset: str, name: str | int) -> Example:
    """Load a stack for a figure, or render a built-in scene if its set is not downloaded.

    Args:
        dataset: A key of `STACK_SETS`.
        name: The stack's name. A number is padded to two digits.

    Returns:
        The frames and their credit. A substitute's credit starts with `SUBSTITUTE_PREFIX`.

    Raises:
        InputError: If the set or the stack is unknown, or a file is modified.
    """
    name = str(name).zfill(2)
    stacks = list_stacks(dataset)
    source_name = STACK_SETS[dataset].prefix.split("/")[0]
    source = SOURCES[source_name]
    subset_words = [] if dataset in SOURCES else dataset.split("-")[1:]  # such as "triples"
    title = " ".join([source.title, *subset_words, name])
    if name not in stacks or is_available(dataset):  # `load_stack` reports an unknown name
        return Example(load_stack(dataset, name), f"{title} ({source.citation})")

    seed = 100 * list(STACK_SETS).index(dataset) + list(stacks).index(name)
    frame_count = min(len(stacks[name]), MAX_SUBSTITUTE_FRAME_COUNT)
    has_motion = dataset in ("stacks", "mobile-depth") and not name.endswith("aligned")
    scene = builtin.scene(seed, frame_count, SUBSTITUTE_SIZE, moving=has_motion)
    credit = f"{SUBSTITUTE_PREFIX} {title}, which `make data` fetches: a {builtin.CREDIT}"
    return Example(scene.frames, credit)


def decode_image(file: str | Path, flags: int = cv2.IMREAD_COLOR_RGB) -> NDArray:
    """Read an image with OpenCV alone.

    Args:
        file: A string is a path of the manifest, and is verified. A `Path` is read as it is.
        flags: The `cv2.IMREAD_*` flags.

    Returns:
        The decoded image; by default uint8 RGB.

    Raises:
        InputError: If a file of the manifest is missing or modified.
    """
    path = get_verified_path(file) if isinstance(file, str) else file
    image = cv2.imread(str(path), flags)
    assert image is not None, f"OpenCV cannot decode {path}"
    return image
