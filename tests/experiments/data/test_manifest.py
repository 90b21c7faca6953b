"""The manifest of the public data sets."""

from mfif_experiments.data import datasets


def test_manifest_lists_expected_stacks_and_sources():
    stack_counts = {name: len(datasets.list_stacks(name)) for name in ("lytro", "nature", "mffw")}
    assert stack_counts == {"lytro": 20, "nature": 16, "mffw": 13}
    assert {name.split("/")[0] for name in datasets.read_manifest()} == set(datasets.SOURCES)
