"""The README's figures match the shipped results and the benchmark tables."""

import re

import pytest

from mfif_experiments import REPOSITORY_ROOT
from mfif_experiments.dfv import by_range
from mfif_experiments.dfv import claims as depth_claims
from mfif_experiments.dfv import evaluation as depth_evaluation
from mfif_experiments.dfv import studies as depth_studies
from mfif_experiments.dtmnet import claims, evaluation, sweeps
from mfif_experiments.dtmnet.published_results import DATASET_TITLES, SCORES, TABLE_2
from mfif_experiments.results.run import Run

RUN = Run(results="shipped")


@pytest.fixture
def readme():
    return (REPOSITORY_ROOT / "README.md").read_text(encoding="utf-8")


@pytest.fixture
def unwrapped_readme(readme):
    """The README with every run of whitespace replaced by one space."""
    return " ".join(readme.split())


def read_benchmark(name):
    return (REPOSITORY_ROOT / f"book/benchmarks/{name}.md").read_text(encoding="utf-8")


def test_readme_quotes_fusion_scores(readme):
    method_rows = evaluation.build_method_rows(RUN)
    rows_by_prefix = {
        "`dtmnet`": method_rows["DTMNet"],
        "`dtmstack`": method_rows[evaluation.EXACT],
        "An untrained": evaluation.CONTROL_ROWS["Laplacian + CRF"],
    }
    table = evaluation.get_mean_scores(RUN, rows_by_prefix, "lytro")[SCORES]
    table.loc["DTMNet, as the paper"] = TABLE_2["lytro"].loc["DTMNet"]
    for prefix, scores in table.iterrows():
        (line,) = re.findall(rf"^\| {prefix}.*", readme, re.MULTILINE)
        assert re.findall(r"\d\.\d{4}", line) == [f"{score:.4f}" for score in scores]


def test_readme_quotes_depth_scores(readme):
    all_rows = depth_studies.build_table_rows(RUN)
    labels = ("BandNet", "RDF", "VDFF", depth_evaluation.CONSTANT)
    rows = {label: all_rows[label] for label in labels}
    mse_by_range = by_range.build_table(RUN, rows)
    quoted_columns = [
        depth_evaluation.get_mean_scores(RUN, rows, "fod500_maps").MSE,
        *(mse_by_range[title] for title in by_range.DEPTH_RANGES),
        depth_evaluation.get_mean_scores(RUN, rows, "hci").correlation,
    ]
    for scores in quoted_columns:
        assert " | ".join(f"{score:.4f}" for score in scores) in readme


def test_readme_quotes_verdicts(unwrapped_readme):
    assert {claim.verdict for claim in claims.evaluate_table_2(RUN)} == {"holds"}
    assert "450 photographs" in sweeps.format_recipe_note(RUN)
    for dataset in DATASET_TITLES:
        claim = claims.evaluate_baseline_comparison(RUN, dataset)
        count = claim.paper_finding.count("Q_")
        assert f"Laplacian exceeds every published mean in {count} of {count}" in claim.our_finding

    without_crf, with_crf, dct = claims.evaluate_collapse(RUN, sweeps.PAPER_RECIPE)
    assert f"this {without_crf.verdict} without the CRF" in unwrapped_readme
    assert f"and {with_crf.verdict} with our CRF" in unwrapped_readme
    assert f"(DCT) kernels it {dct.verdict}." in unwrapped_readme
    _, speed = claims.evaluate_cost(RUN)
    assert f"speed claim is {speed.verdict}." in unwrapped_readme

    differentiation = next(depth_claims.evaluate_differentiation(RUN))
    assert f"lowers the error is {differentiation.verdict}," in unwrapped_readme
    _, uncertainty = depth_claims.evaluate_uncertainty(RUN)
    assert uncertainty.verdict == "does not hold"


def test_readme_quotes_benchmarks(unwrapped_readme):
    aligned = read_benchmark("aligned")
    rows = [line.split("|")[1:-1] for line in aligned.splitlines() if line.startswith("|")]
    cells_by_title = {title.strip(): cells for title, *cells in rows}
    speedup_cells = cells_by_title["focusweave's time over mfif's"]
    speedups = sorted((cell.partition("×")[0].strip() for cell in speedup_cells), key=float)
    assert f"{speedups[0]} to {speedups[-1]} times as fast" in unwrapped_readme

    match = re.search(r"`fuse`, exact \| ([\d.]+) ms.*?\| ([\d.]+)×", read_benchmark("functions"))
    milliseconds, speedup = map(float, match.groups())
    assert f"{milliseconds:.0f} ms, {speedup:.0f} times as fast" in unwrapped_readme

    phone_cell = cells_by_title["mfif"][cells_by_title[""].index(" phone-12mp ")]
    assert f"JPEGs take {float(phone_cell.split()[0]):.1f} s" in unwrapped_readme

    gain_texts = re.findall(r"\| ([-+][\d.]+) ", read_benchmark("still"))
    gains_db = [float(text) for text in gain_texts]
    assert f"{min(gains_db):.1f} to {max(gains_db):.1f} dB ahead" in unwrapped_readme
