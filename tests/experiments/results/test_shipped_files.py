"""The identity, provenance and size of the committed weights and tables."""

import pytest

from mfif_core.networks import WEIGHTS_DIRECTORY, storage
from mfif_experiments.results import tables, weights
from mfif_experiments.results.run import Run
from mfif_experiments.results.store import SHIPPED_RESULTS

PROVENANCE_FIELDS = {"format", "commit", "seed", "scale", "device", "versions", "data"}


def list_weights_files():
    return [*SHIPPED_RESULTS.rglob("*.safetensors"), *WEIGHTS_DIRECTORY.rglob("*.safetensors")]


@pytest.mark.parametrize(
    "method", ["dtmnet", "dtmstack", "bandnet", "dfv", "cnn", "geunet", "ddff", "fv"]
)
def test_scored_weights_are_library_defaults(method):
    scored_weights = weights.weights_of(Run(results="shipped"), method)
    assert scored_weights == storage.find_default_weights(method)


def test_shipped_results_record_provenance():
    records = [tables.read_table(path).attrs for path in SHIPPED_RESULTS.rglob("*.csv")]
    records += [storage.load_record(path) for path in list_weights_files()]
    assert len(records) > 50
    for record in records:
        assert set(record) >= PROVENANCE_FIELDS


def test_shipped_weights_stay_under_25_megabytes():
    paths = [*list_weights_files(), *WEIGHTS_DIRECTORY.glob("*.onnx")]
    assert sum(path.stat().st_size for path in paths) < 25e6
