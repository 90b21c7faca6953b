"""Finding the pairs of sources in each supported directory layout."""

from itertools import product

import pytest
from helpers import require_datasets, write_numbered_pairs, write_rgb_image

from mfif_core import InputError
from mfif_core.comparison.pairs import find_pairs
from mfif_experiments.data import datasets


@pytest.mark.parametrize(
    ("first_pattern", "second_pattern", "directories"),
    [
        ("{}_A.png", "{}_B.png", ["."]),
        ("{}-1.png", "{}-2.tif", ["."]),
        ("near/{}.png", "far/{}.png", ["near", "far"]),
        ("A/{}_A.png", "B/{}_B.png", ["."]),
        ("{}/image1.png", "{}/image2.png", ["."]),
    ],
)
@pytest.mark.parametrize("pair_count", [2, 3])
def test_find_pairs_supports_each_layout(
    tmp_path, pair_scenes, first_pattern, second_pattern, directories, pair_count
):
    expected = {}
    for name in ["cat", "dog", "img10"][:pair_count]:
        expected[name] = (
            tmp_path / first_pattern.format(name),
            tmp_path / second_pattern.format(name),
        )
        for path in expected[name]:
            write_rgb_image(path, pair_scenes["s1"].sharp)
    (tmp_path / "._junk.png").write_text("")
    pairs, _ = find_pairs([tmp_path / directory for directory in directories])
    assert pairs == expected


@require_datasets("lytro", "mffw")
@pytest.mark.parametrize(("dataset", "pair_count"), [("lytro", 20), ("mffw", 13)])
def test_find_pairs_reads_the_public_datasets_unmodified(dataset, pair_count):
    pairs, notes = find_pairs([datasets.get_data_root() / dataset])
    assert (len(pairs), len(notes)) == (pair_count, 1)


@pytest.mark.parametrize(
    "pattern",
    [
        "source_{side}/{number}.png",
        "{side}/{number}.png",
        "{number}/{side}.png",
        "s{number}/{side}.png",
    ],
)
def test_find_pairs_resolves_two_by_two_layouts_by_content(tmp_path, pattern):
    expected = write_numbered_pairs(tmp_path, pattern, 2)
    pairs, _ = find_pairs([tmp_path])
    assert list(pairs.values()) == expected


@pytest.mark.parametrize(
    ("directories", "message"),
    [(["1", "2"], "could be"), (["source_1", "source_2", "fused"], "named as sides")],
)
def test_find_pairs_rejects_ambiguous_directories(tmp_path, pair_scenes, directories, message):
    for directory, name in product(directories, ("1.png", "2.png")):
        write_rgb_image(tmp_path / directory / name, pair_scenes["s1"].sharp)
    with pytest.raises(InputError, match=message):
        find_pairs([tmp_path])
