"""`mfif score`."""

import json

import pytest
from helpers import METRIC_CASES_DIRECTORY, get_metric_case_paths

from mfif_core import fuse, write_image
from mfif_core.cli.main import main
from mfif_core.metrics.fusion import SCORES
from mfif_experiments.render import builtin

CASE_PATHS = get_metric_case_paths("01-grey-hard-select")


def test_score_command_prints_text_and_json(run_mfif):
    assert run_mfif("score", *CASE_PATHS).splitlines()[0] == "Q_MI 1.2919"
    scores = json.loads(run_mfif("score", *CASE_PATHS, "--json"))
    assert scores["Q_G"] == pytest.approx(0.7389311167229062)


def test_score_command_selects_scores_by_name(run_mfif):
    scores = json.loads(run_mfif("score", *CASE_PATHS, "--scores", "all", "--json"))
    assert list(scores) == list(SCORES)
    assert "smaller is better" in run_mfif("score", *CASE_PATHS, "--scores", "Q_G,Q_CV")


def test_score_command_rejects_invalid_arguments(run_rejected_command):
    assert "missing.png" in run_rejected_command("score", *CASE_PATHS[:2], "missing.png")
    assert "Q_X" in run_rejected_command("score", *CASE_PATHS, "--scores", "Q_X")
    assert "mfif compare" in run_rejected_command("score", *[METRIC_CASES_DIRECTORY] * 3)


@pytest.mark.parametrize(("suffix", "min_q_y"), [("png", 0.95), ("jpg", 0.8)])
def test_score_command_aligns_the_sources_only_for_an_aligned_fusion(
    tmp_path, capfd, suffix, min_q_y
):
    a, b = builtin.scene(1, 2, (240, 200), moving=True).frames
    paths = [tmp_path / name for name in ("a.png", "b.png", f"fused.{suffix}")]
    for align in (True, False):
        result = fuse([a, b], align=align, exact=True)
        for path, image in zip(paths, (a, b, result.image), strict=True):
            write_image(path, image, overwrite=True)
        assert main(["score", *map(str, paths), "--json"]) == 0
        stdout, stderr = capfd.readouterr()
        assert ("aligned" in stderr) == align
        assert json.loads(stdout)["Q_Y"] > min_q_y
