"""Matching another program's result files to the pairs."""

import pytest
from helpers import build_noise_image, write_numbered_pairs, write_rgb_image

from mfif_core import InputError, compare
from mfif_core.comparison.results import find_results


@pytest.fixture
def image(pair_scenes):
    """The content of the files in tests that match only by name."""
    return pair_scenes["s1"].sharp


@pytest.mark.parametrize(
    "pattern", ["lytro-{:02}.png", "Ours_lytro_{}_fused.bmp", "{}.png", "lytro-{:02}_v2.png"]
)
def test_find_results_matches_by_name(tmp_path, image, pattern):
    for number in (1, 2, 10, 11):
        write_rgb_image(tmp_path / pattern.format(number), image)
    results = find_results(tmp_path, ["lytro-01", "lytro-02", "lytro-10"])
    assert list(results.values()) == [tmp_path / pattern.format(number) for number in (1, 2, 10)]


@pytest.mark.parametrize("pattern", ["U2Fusion_{:02}", "{}_v2", "net2_{}_epoch1", "{}/fused"])
@pytest.mark.parametrize("names", [["1", "2", "3"], ["lytro-01", "lytro-02", "lytro-03"]])
def test_find_results_ignores_constant_numbers(tmp_path, image, pattern, names):
    paths = [tmp_path / f"{pattern.format(number)}.png" for number in (1, 2, 3)]
    for path in paths:
        write_rgb_image(path, image)
    assert list(find_results(tmp_path, names).values()) == paths
    paths[1].unlink()
    with pytest.raises(InputError, match="has no image for"):
        find_results(tmp_path, names)


@pytest.mark.parametrize("prefix", ["lytro-0", ""])
def test_find_results_does_not_substitute_a_file_of_another_dataset(tmp_path, image, prefix):
    for stem in (f"{prefix}1", f"{prefix}2", "mffw-03"):
        write_rgb_image(tmp_path / f"{stem}.png", image)
    with pytest.raises(InputError, match=rf"no image for {prefix}3;.*mffw-03\.png"):
        find_results(tmp_path, [f"{prefix}{number}" for number in (1, 2, 3)])


def test_result_matched_by_number_must_show_the_scene(tmp_path):
    write_numbered_pairs(tmp_path / "pairs", "lytro-0{number}_{side}.png", 2)
    for number in (1, 2):
        write_rgb_image(tmp_path / f"same/fused_{number}.png", build_noise_image(number))
        write_rgb_image(tmp_path / f"other/mffw-0{number}.png", build_noise_image(number + 2))
    comparison = compare(tmp_path / "pairs", tmp_path / "same", scores="Q_Y")
    assert comparison.values.min() > 0.99
    with pytest.raises(InputError, match=r"mffw-01\.png .* shows another scene"):
        compare(tmp_path / "pairs", tmp_path / "other")
