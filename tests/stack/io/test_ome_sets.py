"""OME-TIFF sets of several files, and acquisitions that stopped early."""

from uuid import uuid4

import numpy as np
import pytest
import tifffile
from io_helpers import HYPERSTACK, read_hyperstack_array

from mfif_core import InputError, read_hyperstack, read_stack
from mfif_core.cli.main import main
from mfif_stack.io.formats import ome
from mfif_stack.io.reading import read_image

OME_ROOT = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{}">{}</OME>'


def build_image_xml(shape, children):
    """Return an Image element for uint16 data of `shape` (T, C, Z, Y, X)."""
    times, channels, z_steps, height, width = shape
    sizes = f'SizeT="{times}" SizeC="{channels}" SizeZ="{z_steps}" SizeY="{height}" SizeX="{width}"'
    return (
        f'<Image ID="Image:0"><Pixels ID="Pixels:0" Type="uint16" DimensionOrder="XYZCT" {sizes} '
        f'PhysicalSizeZ="3">{children}</Pixels></Image>'
    )


def write_ome_set(directory, data=HYPERSTACK, metadata="each", planes_per_file=1, prefix=""):
    """Write a set whose file names say nothing about its axes; return the paths by (t, c, z)."""
    directory.mkdir(exist_ok=True)
    keys = [key for key in np.ndindex(data.shape[:3]) if key[2] % planes_per_file == 0]
    paths = {key: directory / f"{(7 * index) % 31}.ome.tif" for index, key in enumerate(keys)}
    uuids = {key: uuid4().urn for key in keys}
    children = "".join(
        f'<TiffData FirstT="{t}" FirstC="{c}" FirstZ="{z}" PlaneCount="{planes_per_file}">'
        f'<UUID FileName="{prefix}{path.name}">{uuids[t, c, z]}</UUID></TiffData>'
        for (t, c, z), path in paths.items()
    )
    image_xml = build_image_xml(data.shape, children)
    metadata_name = "set.companion.ome" if metadata == "companion" else paths[keys[-1]].name
    if metadata == "companion":
        (directory / metadata_name).write_text(OME_ROOT.format(uuid4().urn, image_xml))
    for (t, c, z), path in paths.items():
        has_metadata = metadata == "each" or path.name == metadata_name
        body = image_xml if has_metadata else f'<BinaryOnly MetadataFile="{metadata_name}"/>'
        xml = OME_ROOT.format(uuids[t, c, z], body)
        planes = data[t, c, z : z + planes_per_file]
        tifffile.imwrite(
            path, planes, description=xml, metadata=None, ome=False, photometric="minisblack"
        )
    return paths


@pytest.mark.parametrize("metadata", ["each", "master", "companion"])
@pytest.mark.parametrize("planes_per_file", [1, 5])
def test_read_hyperstack_reads_set_from_directory_one_member_or_all_members(
    tmp_path, metadata, planes_per_file
):
    paths = list(write_ome_set(tmp_path, HYPERSTACK, metadata, planes_per_file).values())
    for source in (tmp_path, paths[1], sorted(paths)):
        np.testing.assert_array_equal(read_hyperstack_array(source), HYPERSTACK)
        stack = read_hyperstack(source)[2][1]
        assert (stack.has_acquisition, stack.has_z_order, stack.z) == (True, True, [0, 3, 6, 9, 12])


def test_read_stack_reads_only_listed_members(tmp_path):
    paths = write_ome_set(tmp_path)
    stack = read_stack([paths[1, 1, z] for z in (4, 0, 2)])
    np.testing.assert_array_equal(list(stack), HYPERSTACK[1, 1, ::2])
    assert stack.z == [0, 6, 12]
    np.testing.assert_array_equal(read_image(paths[2, 0, 3]), HYPERSTACK[2, 0, 3])


def test_read_hyperstack_keeps_indices_of_renamed_members(tmp_path):
    for path in write_ome_set(tmp_path).values():
        path.rename(path.with_name(f"renamed-{path.name}"))
    np.testing.assert_array_equal(read_hyperstack_array(tmp_path), HYPERSTACK)


def test_read_hyperstack_parses_set_metadata_once(tmp_path, monkeypatch):
    write_ome_set(tmp_path)
    calls = []
    parse_xml = ome.parse_xml

    def record_parse(*args):
        calls.append(args)
        return parse_xml(*args)

    monkeypatch.setattr(ome, "parse_xml", record_parse)
    read_hyperstack_array(tmp_path)
    assert len(calls) == 1


@pytest.mark.parametrize("kind", ["parent", "absolute", "symlink"])
def test_read_hyperstack_does_not_open_members_outside_directory(tmp_path, kind, monkeypatch):
    prefix = {"parent": "../", "absolute": f"{tmp_path}/", "symlink": "link/"}[kind]
    path = write_ome_set(tmp_path, prefix=prefix)[0, 0, 0]
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "link").symlink_to(tmp_path)
    path = path.rename(tmp_path / "set" / path.name)
    opened_paths = set()
    initialize = tifffile.TiffFile.__init__

    def record_open(self, file, **options):
        opened_paths.add(str(file))
        initialize(self, file, **options)

    monkeypatch.setattr(tifffile.TiffFile, "__init__", record_open)
    with pytest.raises(InputError, match="outside its directory"):
        read_hyperstack(path)
    assert opened_paths == {str(path)}


def test_read_hyperstack_names_missing_companion_file(tmp_path):
    write_ome_set(tmp_path, metadata="companion")
    (tmp_path / "set.companion.ome").unlink()
    with pytest.raises(InputError, match=r"set\.companion\.ome, which is missing"):
        read_hyperstack(tmp_path)


def test_fuse_command_never_overwrites_set_member(tmp_path, run_rejected_command):
    paths = write_ome_set(tmp_path)
    message = run_rejected_command("fuse", paths[0, 0, 0], "-o", paths[2, 1, 4], "--overwrite")
    assert "input frames" in message


def test_incomplete_time_point_is_omitted_and_reported(tmp_path, capfd):
    write_ome_set(tmp_path / "set")[2, 1, 4].unlink()
    np.testing.assert_array_equal(read_hyperstack_array(tmp_path / "set"), HYPERSTACK[:2])
    assert main(["fuse", str(tmp_path / "set"), "-o", str(tmp_path / "o.tif"), "--no-align"]) == 0
    assert "29 of 30 planes" in capfd.readouterr().err
    assert tifffile.imread(tmp_path / "o.tif").shape == (2, 2, 24, 32)


@pytest.mark.parametrize(
    ("page_count", "time_point_count"), [(27, 2), (20, 2), (12, 1), (7, 0), (1, 0)]
)
def test_read_hyperstack_reads_complete_time_points_of_interrupted_ome_file(
    tmp_path, page_count, time_point_count
):
    path = tmp_path / "a.ome.tif"
    xml = OME_ROOT.format(uuid4().urn, build_image_xml(HYPERSTACK.shape, "<TiffData/>"))
    planes = HYPERSTACK.reshape(-1, 24, 32)[:page_count]
    tifffile.imwrite(path, planes, description=xml, metadata=None, ome=False)
    if time_point_count:
        np.testing.assert_array_equal(read_hyperstack_array(path), HYPERSTACK[:time_point_count])
        assert f"{page_count} of 30 planes" in read_hyperstack(path)[0][0].notes[0]
    else:
        with pytest.raises(InputError, match=f"incomplete: {page_count} of 30 planes"):
            read_hyperstack(path)


@pytest.mark.parametrize("name", ["a.ome.tif", "a.tif"])
def test_read_hyperstack_rejects_truncated_ome_xml(tmp_path, name):
    path = tmp_path / name
    tifffile.imwrite(path, HYPERSTACK, ome=True, metadata={"axes": "TCZYX"})
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match="the metadata that gives its axes is missing"):
        read_hyperstack(path)
