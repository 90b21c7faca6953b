"""Inference on a GPU uses float32, and leaves torch's settings as they were."""

import numpy as np
import pytest
import torch

from mfif_core import fuse
from mfif_core.networks.runtime import use_full_precision


def get_precisions():
    return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision


def test_tf32_is_off_inside_the_block_and_restored_after_an_error():
    expected = get_precisions()
    assert expected[0] == "tf32"
    with pytest.raises(KeyError), use_full_precision("cuda"):
        assert get_precisions() == ("ieee", "ieee")
        raise KeyError
    assert get_precisions() == expected
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU")
@pytest.mark.parametrize("method", ["dtmstack", "dtmnet"])
def test_cuda_selects_the_same_frames_as_the_cpu(scene, method):
    expected = fuse(scene.frames, method).index
    assert np.mean(fuse(scene.frames, method, device="cuda").index == expected) > 0.999
