"""The selection of other methods' published outputs."""

from mfif_experiments.dtmnet.published_results import read_published_outputs


def test_read_published_outputs_keeps_only_comparable_methods():
    mffw_outputs = read_published_outputs("mffw")
    lytro_outputs = read_published_outputs("lytro")
    assert set(mffw_outputs.index) == {"MFF-SSIM-ResNet", "MFF-SSIM-LAP"}
    assert not lytro_outputs.index.str.contains("MFIFB|source|mean").any()
    assert lytro_outputs.year.max() == 2026
