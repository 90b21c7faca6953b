"""Parsing of focus distances from text."""

import numpy as np
import pytest

from mfif_core import InputError
from mfif_core.depth.distance_text import parse_distances_argument, read_distances

FRAME_NAMES = ["frame 0", "frame 1", "frame 2"]


@pytest.mark.parametrize(
    "text",
    [
        "0.1\n2\ninf\n",
        "\ufeffFocus distance (m)\r\n\r\n0.1\r\n2\r\nInfinity\r\n\r\n",
        "Stack 2, take 3\n# metres\n.1  # nearest\n2.0\n∞",
        '"distance",\n"1e-1",\n"2",\n,\n"INF",\n',
        "0.1, 2, inf",
        "0.1,2,inf",
        "0.1;2;inf",
        "file,distance\nf1.jpg,0.1\nf2.jpg,2\nf10.jpg,inf",
        "[0.1\t2\tinf]",
    ],
)
def test_parse_distances_argument_accepts_common_file_layouts(tmp_path, text):
    (tmp_path / "d.txt").write_bytes(text.encode())
    assert parse_distances_argument(str(tmp_path / "d.txt"), FRAME_NAMES) == [0.1, 2, np.inf]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1\n0,5\n2\n", "line 1.*decimal comma"),
        ("0,1; 0,5; 2", "decimal comma"),
        ('"0,1","0,5"', "decimal comma"),
        ("1\t0.1\n2\t0.5\n", "several columns"),
        ("0.1\n50 cm\n2\n", "line 2: '50 cm' is not a number"),
        ("N/A\n0.5\n2\n", "2 distances for 3 frames.*header, line 1: 'N/A'"),
        ("b2.jpg,1\nb1.jpg,2\nb3.jpg,3", "numeric order"),
        ("10,cm\n1,m\n2,m", "mixes units"),
        ("a,0,5\nb,1,5\nc,2", "decimal comma"),
        ("", "0 distances"),
    ],
)
def test_read_distances_reports_cause_of_ambiguous_file(tmp_path, text, message):
    (tmp_path / "d.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_distances(tmp_path / "d.txt", FRAME_NAMES)


def test_read_distances_matches_rows_to_frames_by_name(tmp_path):
    names = ["shots/z-5.tif", "shots/z0.tif", "shots/Z2.5.tif"]
    (tmp_path / "d.csv").write_text('file,z\n"z2.5.NEF",3\nD:\\old\\z-5.tif,1\nz0,2\n')
    assert read_distances(tmp_path / "d.csv", names) == [1, 2, 3]
    with pytest.raises(InputError, match=r"no row for shots/z7\.tif"):
        read_distances(tmp_path / "d.csv", [*names[:2], "shots/z7.tif"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,z\nf0.tif,\nf1.tif,2\nf2.tif,3", "line 2: 'f0.tif,' names a frame, but has no"),
        ('"f0.tif";""\nf1.tif;2\nf2.tif;3', "line 1.* names a frame, but has no"),
        ("f0.tif\t1\nf1.tif\t\nf2.tif\t3", "line 2: 'f1.tif' names a frame, but has no"),
        ("near,\nmiddle,2\nfar,3", r"\(no distance in line 1: 'near,'\)"),
        ("near,1\nmiddle,\nfar,3", "line 2: 'middle,' has no distance"),
    ],
)
def test_read_distances_reports_row_with_blank_distance(tmp_path, text, message):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_distances(tmp_path / "d.csv", ["in/f0.tif", "in/f1.tif", "in/f2.tif"])
