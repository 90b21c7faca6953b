"""Records name BandNet as "dfv" or "fv" with `widths`, and `storage` resolves that."""

import pytest

from mfif_core import InputError
from mfif_core.networks import WEIGHTS_DIRECTORY, storage
from mfif_core.networks.bandnet import BandNet
from mfif_core.networks.dfv import DFV, FV


@pytest.mark.parametrize(("network_class", "is_differential"), [(DFV, True), (FV, False)])
def test_load_network_restores_bandnet_from_either_architecture(
    tmp_path, network_class, is_differential
):
    settings = {"widths": [4, 4, 4, 4]}
    record = {"method": storage.get_architecture_name(network_class), "network": settings}
    path = tmp_path / "weights.safetensors"
    storage.save_tensors(path, storage.build_network(network_class, settings).state_dict(), record)
    assert storage.load_network(BandNet, path).is_differential == is_differential


@pytest.mark.parametrize("network_class", [DFV, FV])
def test_build_network_returns_poster_design_for_empty_widths(network_class):
    network = storage.build_network(network_class, {"widths": (), "divisor": 8})
    assert type(network) is network_class


def test_load_network_names_method_of_mismatched_weights():
    with pytest.raises(InputError, match="for bandnet, not dfv: use them with method bandnet"):
        storage.load_network(DFV, WEIGHTS_DIRECTORY / "bandnet.safetensors")
