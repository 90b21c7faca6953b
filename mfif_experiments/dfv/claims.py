"""Collect the results on which each claim of the DFV poster depends, and apply its rule.

A function that reads results computes the missing ones first. It raises `MissingResultError` if
the run may only read shipped results, and `JobsFailedError` if a computation fails.
"""

from collections.abc import Callable, Iterator, Mapping

import pandas as pd

from mfif_experiments.dfv import evaluation, published_results, rules, studies
from mfif_experiments.dfv.evaluation import BANDNET, DATASET_TITLES, PROTOCOLS, SCORING
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run
from mfif_experiments.results.verdicts import UNTESTED, Claim


def evaluate_tables(run: Run) -> Iterator[Claim]:
    """Test whether DFV reaches its MSE of Tables 1 and 2.

    Args:
        run: Selects the scale, seed, device and result store.

    Yields:
        For each table, a claim for the authors' weights if they can be scored, then one for ours.
        The latter is untested unless DFV was trained on that dataset at its published size.
    """
    poster_rows = evaluation.build_poster_rows(run)
    for table_number, (dataset, table) in enumerate(published_results.TABLES.items(), 1):
        statement = f"DFV reaches its MSE on {DATASET_TITLES[dataset]} (Table {table_number})"
        published_mse = table.MSE["DFV"]
        scores_by_weights = studies.score_real_dataset(run, dataset)

        authors_scores = scores_by_weights.get(studies.AUTHORS_WEIGHTS)
        if authors_scores is not None and "DFV" in authors_scores.index:
            authors_statement = f"{statement}, with the authors' weights"
            authors_mse = authors_scores.MSE[["DFV"]]
            yield rules.check_mse_reproduces(authors_statement, published_mse, authors_mse)

        is_trained_on_dataset = studies.FINAL_WEIGHTS in scores_by_weights
        if is_trained_on_dataset and not poster_rows["DFV"].is_narrow:
            scores_by_seed = evaluation.get_scores_by_seed(run, poster_rows, PROTOCOLS[dataset])
            yield rules.check_mse_reproduces(statement, published_mse, scores_by_seed.MSE["DFV"])
        else:
            reason = "We have not trained DFV on this dataset."
            if is_trained_on_dataset:
                reason = "Our DFV is a reduced-width model."
            yield Claim(statement, f"{published_mse:.3g}", reason, UNTESTED)


def evaluate_poster_datasets(run: Run) -> Iterator[Claim]:
    """Test the claims that concern FoD500 and DDFF-12.

    Args:
        run: Selects the scale, seed, device and result store.

    Yields:
        The claims of `evaluate_tables`, then those on DFV's rank.
    """
    yield from evaluate_tables(run)
    statement = "DFV ranks first on DDFF-12's test set"
    reason = "The ground truth of that test set is not public."
    yield Claim(statement, "It states this without a score.", reason, UNTESTED)
    tables = {DATASET_TITLES[name]: table for name, table in published_results.TABLES.items()}
    for competitors in (["VDFF", "RDF", "DDFF", "DefocusNet"], ["FV"]):
        yield rules.check_published_dfv_wins(competitors, tables)


def evaluate_differentiation(run: Run) -> Iterator[Claim]:
    """Test whether differentiating the focus volume along the frames lowers the error.

    Args:
        run: Selects the scale, seed, device and result store.

    Yields:
        A claim for the poster's network, then one for BandNet.
    """
    rows_by_design = {
        "the poster's design": evaluation.build_poster_rows(run),
        f"a briefly trained {BANDNET}": evaluation.build_bandnet_rows(run),
    }
    for design, rows in rows_by_design.items():
        claim = rules.check_differentiation_lowers(
            f"Differentiating the focus volume lowers the error, in {design}",
            "This is its main idea. Its tables show a lower MSE on DDFF-12, but not on FoD500.",
            _collect_errors(run, rows, SCORING.get_scores_by_seed_and_stack),
        )
        yield _qualify_if_reduced_width(claim, rows)


def evaluate_uncertainty(run: Run) -> Iterator[Claim]:
    """Test the claims on the poster's uncertainty φ.

    Args:
        run: Selects the scale, seed, device and result store.

    Yields:
        The claim that DFV's φ is lower than FV's, then that it predicts DFV's errors.
    """
    rows = evaluation.build_poster_rows(run)
    scores = SCORING.get_scores_by_seed_and_stack(run, rows, "traced")
    published = published_results.TABLES["fod500"]["avgUnc."]
    claim = rules.check_differentiation_lowers(
        "DFV reports a lower uncertainty than FV",
        f"On FoD500 the mean uncertainty is {published['FV']} for FV, {published['DFV']} for DFV.",
        {"mean uncertainty on the ray-traced scenes": scores["avgUnc."]},
    )
    yield _qualify_if_reduced_width(claim, rows)

    claim = rules.check_uncertainty_predicts_errors(scores.loc["DFV"])
    yield _qualify_if_reduced_width(claim, rows)


def evaluate_classical_comparison(run: Run) -> Claim:
    """Test whether DFV beats VDFF and RDF on the ray-traced scenes and on HCI.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        The claim, with its evidence and its verdict.
    """
    dfv_rows = {"DFV": evaluation.build_poster_rows(run)["DFV"]}
    dfv_errors = _collect_errors(run, dfv_rows, SCORING.get_scores_by_seed_and_stack)
    classical_rows = {"VDFF": Row("vdff"), "RDF": Row("rdf")}
    classical_errors = _collect_errors(run, classical_rows, SCORING.get_scores)
    claim = rules.check_beats_classical(dfv_errors, classical_errors)
    return _qualify_if_reduced_width(claim, dfv_rows)


def evaluate_substitute_datasets(run: Run) -> Iterator[Claim]:
    """Test the claims that do not need the poster's datasets.

    Args:
        run: Selects the scale, seed, device and result store.

    Yields:
        The claims on the classical methods, the differentiation, the uncertainty and the speed.
    """
    yield evaluate_classical_comparison(run)
    yield from evaluate_differentiation(run)
    yield from evaluate_uncertainty(run)
    timings = studies.build_timing_table(run)
    milliseconds_at_published_size = timings.published.fillna(timings.ms)
    yield rules.check_differentiation_overhead(milliseconds_at_published_size, run.device)
    yield rules.check_faster_than_learned(milliseconds_at_published_size, run.device)


def _collect_errors(
    run: Run,
    rows: Mapping[str, Row],
    get_scores: Callable[[Run, Mapping[str, Row], str], pd.DataFrame],
) -> dict[str, pd.Series]:
    """Return the two errors by which methods are compared, as `get_scores` indexes them."""
    return {
        "MSE on the ray-traced scenes": get_scores(run, rows, "traced").MSE,
        "fitted RMS error on HCI": get_scores(run, rows, "hci-5")["fitted RMS"],
    }


def _qualify_if_reduced_width(claim: Claim, rows: Mapping[str, Row]) -> Claim:
    """Append a condition to the statement if any of `rows` is a reduced-width model."""
    if not any(row.is_narrow for row in rows.values()):
        return claim
    return claim._replace(statement=f"{claim.statement}, at reduced width")
