"""The OME-XML that tifffile's series do not expose: calibration, channels and plane positions."""

from itertools import pairwise
from math import isclose
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from mfif_stack.errors import InputError
from mfif_stack.io.acquisition import AXES, Acquisition, get_plane_key
from mfif_stack.io.units import convert_to_microns, parse_number

#: The default unit of a physical size in the OME schema.
_DEFAULT_UNIT = "µm"
#: The relative difference up to which a gap between unitless positions equals the z step.
_STEP_TOLERANCE = 0.1


def parse_xml(xml: str | bytes, path: Path) -> Element:
    """Parse OME-XML.

    Args:
        xml: The document.
        path: The file that contains it, for the error message.

    Returns:
        The root element.

    Raises:
        InputError: The XML is malformed.
    """
    try:
        return ElementTree.fromstring(xml)
    except ElementTree.ParseError as error:
        raise InputError(f"{path} has invalid OME-XML ({error})") from None


def _resolve_member(path: Path, file_name: str) -> Path:
    """Return the file that the metadata in `path` names. It must be in the directory of `path`."""
    directory = path.resolve().parent
    member_path = (directory / file_name).resolve()
    if not member_path.is_relative_to(directory):
        raise InputError(f"{path} refers to {file_name}, which is outside its directory")
    return member_path


def list_members(root: Element, path: Path) -> list[Path]:
    """List the other files of a multi-file set.

    Args:
        root: The root element of the set's OME-XML.
        path: A file of the set.

    Returns:
        The resolved paths of the members whose UUID is not the document's. They need not exist.

    Raises:
        InputError: A member is outside the directory of `path`.
    """
    own_uuid = root.get("UUID", "").strip().lower()
    file_names: dict[str, None] = {}  # an ordered set
    for element in root.iter():
        if element.tag.endswith("UUID"):
            uuid = (element.text or "").strip().lower()
            if not own_uuid or uuid != own_uuid:
                file_names[element.get("FileName", "")] = None
    return [_resolve_member(path, name) for name in file_names if name]


def find_metadata_file(root: Element, path: Path) -> Path | None:
    """Find the companion or master file of a member that contains only pixels.

    Args:
        root: The root element of the member's own OME-XML.
        path: The member.

    Returns:
        The resolved path of the metadata file, or None if `root` has no BinaryOnly element.

    Raises:
        InputError: The metadata file is missing, or is outside the directory of `path`.
    """
    reference = root.find("{*}BinaryOnly")
    if reference is None:
        return None
    metadata_path = _resolve_member(path, reference.get("MetadataFile", ""))
    if not metadata_path.is_file():
        raise InputError(f"{path} keeps its axes in {metadata_path.name}, which is missing")
    return metadata_path


def find_pixels(root: Element, path: Path, width: int) -> Element:
    """Find the Pixels element that describes the planes in a file.

    Args:
        root: The root element of the OME-XML.
        path: The file.
        width: The width of its planes in pixels, which distinguishes them from previews.

    Returns:
        In order of preference: the element of that width that names the file, the first of that
        width, the first of any width, or an empty element.
    """
    elements = root.findall("{*}Image/{*}Pixels")
    same_width = [element for element in elements if element.get("SizeX") == str(width)]
    for element in same_width:
        if any(uuid.get("FileName") == path.name for uuid in element.iterfind(".//{*}UUID")):
            return element
    candidates = same_width or elements
    return candidates[0] if candidates else Element("Pixels")


def has_channels_or_time_points(root: Element, samples_per_pixel: int) -> bool:
    """Detect a declared channel or time axis.

    Args:
        root: The root element of the OME-XML.
        samples_per_pixel: The samples of a page. SizeC counts them, but they are not an axis.

    Returns:
        True if any image has several time points, or more channels than `samples_per_pixel`.
    """
    for element in root.iterfind("{*}Image/{*}Pixels"):
        if int(element.get("SizeC", 1)) > samples_per_pixel or int(element.get("SizeT", 1)) > 1:
            return True
    return False


def read_acquisition(element: Element, sizes: dict[str, int]) -> Acquisition:
    """Read the calibration and the channels of an OME image.

    Args:
        element: Its Pixels element.
        sizes: The declared length of each axis.

    Returns:
        The acquisition. It has no channel attributes if their count differs from `sizes["C"]`.
    """
    width, height, z_step = (_read_physical_size(element, axis) for axis in "XYZ")
    interval = parse_number(element.get("TimeIncrement"))
    channels = tuple(dict(channel.attrib) for channel in element.iterfind("{*}Channel"))
    return Acquisition(
        sizes,
        is_ome=True,
        pixel_size=(width, height) if width and height else None,
        z_step=z_step,
        time_step=(interval, element.get("TimeIncrementUnit", "s")) if interval else None,
        channels=channels if len(channels) == sizes.get("C", 1) else (),
    )


def _read_physical_size(element: Element, axis: str) -> float | None:
    """Return the positive size of a voxel along `axis` in microns, or None."""
    unit = element.get(f"PhysicalSize{axis}Unit", _DEFAULT_UNIT)
    size = convert_to_microns(element.get(f"PhysicalSize{axis}"), unit)
    return abs(size) if size else None


def read_z_positions(element: Element, z_step: float | None) -> dict[tuple[int, ...], float]:
    """Read the PositionZ of each plane.

    Older files give no unit. Their positions count as microns unless `z_step` contradicts that.

    Args:
        element: The Pixels element.
        z_step: PhysicalSizeZ in microns, if it is known.

    Returns:
        The positions in microns, by `get_plane_key`; none if they contradict `z_step`.
    """
    positions = {}
    has_unit = True
    for plane in element.iterfind("{*}Plane"):
        unit = plane.get("PositionZUnit")
        if unit is None or (unit == "reference frame" and z_step):
            unit = _DEFAULT_UNIT
            has_unit = False
        position = convert_to_microns(plane.get("PositionZ"), unit)
        if position is not None:
            indices = {axis: int(plane.get(f"The{axis}", 0)) for axis in AXES}
            positions[get_plane_key(indices)] = position
    if has_unit or not z_step:
        return positions
    ordered = [positions[key] for key in sorted(positions)]
    gaps = [abs(second - first) for first, second in pairwise(ordered)]
    is_consistent = any(isclose(gap, z_step, rel_tol=_STEP_TOLERANCE) for gap in gaps)
    return positions if is_consistent else {}
