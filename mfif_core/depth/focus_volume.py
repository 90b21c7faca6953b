"""Adapt BandNet, DFV and FV, which have the same inputs, to the interface of an `Estimator`."""

from numpy.typing import NDArray

from mfif_core.depth.volume import Estimator, FocalVolume
from mfif_core.networks.runtime import InferenceFunction

#: The sides of the input are multiples of this many pixels, since the coarsest level is 1/32 size.
SIDE_MULTIPLE = 32


def build_estimator(run_network: InferenceFunction, *, stretches_contrast: bool) -> Estimator:
    """Wrap a focus volume network.

    Args:
        run_network: Takes the result of `FocalVolume.build_network_inputs`.
        stretches_contrast: Pass the frames stretched to the range 0 to 1, as BandNet expects.
            Otherwise they have their original intensities, as in the DFV authors' code.

    Returns:
        An estimator that returns the network's outputs without their batch axis.
    """

    def estimate_depth(volume: FocalVolume) -> list[NDArray]:
        if not stretches_contrast:
            volume = volume.restore_contrast()
        outputs = run_network(*volume.build_network_inputs(SIDE_MULTIPLE))
        return [batch[0] for batch in outputs]

    return estimate_depth
