"""The five verdicts on a claim, and the statistical tests that produce them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

HOLDS = "holds"
IN_PART = "holds in part"
FAILS = "does not hold"
INCONCLUSIVE = "inconclusive"
UNTESTED = "not testable here"
VERDICT_SYMBOLS = {HOLDS: "✔", IN_PART: "◐", INCONCLUSIVE: "?", FAILS: "✘", UNTESTED: "○"}
#: Two durations whose ratio is below this are not ranked, because another run may reverse them.
#: This project's choice.
TIMING_NOISE_FACTOR = 1.15

#: The upper quantile of a two-sided 95 % confidence interval.
_UPPER_QUANTILE = 0.975


class Claim(NamedTuple):
    """A claim of a paper, with its evidence and its verdict.

    Attributes:
        statement: What is claimed.
        paper_finding: The paper's evidence, as text.
        our_finding: Our evidence, as text.
        verdict: A key of `VERDICT_SYMBOLS`.
    """

    statement: str
    paper_finding: str
    our_finding: str
    verdict: str

    @property
    def sentence(self) -> str:
        """The statement and its verdict, as a sentence for a chapter's conclusion."""
        needs_verb = self.verdict in (INCONCLUSIVE, UNTESTED)
        predicate = f"is {self.verdict}" if needs_verb else self.verdict
        return f"The claim “{self.statement}” {predicate}."


class Estimate(NamedTuple):
    """A value with a symmetric margin of error.

    Attributes:
        mean: The point estimate.
        margin: The half-width of its interval, in the same unit.
    """

    mean: float
    margin: float

    def compare_to(self, threshold: float = 0) -> str:
        """Test the claim that the value exceeds a threshold.

        Args:
            threshold: The value to exceed, in the unit of `mean`.

        Returns:
            `INCONCLUSIVE` if the interval contains `threshold`, and otherwise `HOLDS` or `FAILS`.
        """
        if abs(self.mean - threshold) <= self.margin:
            return INCONCLUSIVE
        return to_verdict(self.mean > threshold)

    def __format__(self, format_spec: str) -> str:
        """Format as "mean ± margin". A leading "+" applies to the mean only."""
        return f"{self.mean:{format_spec}} ± {self.margin:{format_spec.lstrip('+')}}"


def estimate_difference(
    values: ArrayLike, baseline: ArrayLike = 0, min_margin: float = 0
) -> Estimate:
    """Estimate mean(values) - mean(baseline), with Welch's 95 % confidence interval.

    Args:
        values: One score per seed, of shape (n,), or an exact scalar.
        baseline: One score per seed, of shape (m,), or an exact scalar.
        min_margin: A lower bound on the margin, so that seeds that happen to agree do not make a
            negligible difference significant.

    Returns:
        The difference of the means, and the half-width of its interval.
    """
    samples = [np.atleast_1d(np.asarray(sample, float)) for sample in (values, baseline)]
    variance = 0.0
    satterthwaite_denominator = 0.0
    for sample in samples:
        if np.ptp(sample) > 0:
            variance_of_mean = sample.var(ddof=1) / len(sample)
            variance += variance_of_mean
            satterthwaite_denominator += variance_of_mean**2 / (len(sample) - 1)

    margin = 0.0
    if variance:
        degrees_of_freedom = variance**2 / satterthwaite_denominator  # Welch-Satterthwaite.
        critical_value = stats.t.ppf(_UPPER_QUANTILE, degrees_of_freedom)
        margin = float(critical_value * np.sqrt(variance))
    difference = float(samples[0].mean() - samples[1].mean())
    return Estimate(difference, max(margin, min_margin))


def estimate_paired_difference(
    values: pd.Series, baseline: pd.Series | None = None, min_margin: float = 0
) -> Estimate:
    """Estimate mean(values) - mean(baseline), with a 95 % interval over seeds and images.

    The margin is the root sum of squares of two margins: Welch's over the seeds, and Student's over
    the per-image differences. It is therefore at least as wide as either. A bootstrap is not used,
    because resampling three seeds underestimates their variance.

    Args:
        values: Scores with the index level "stack", and "seed" if the method is trained repeatedly.
        baseline: Another method's scores on the same stacks, or None to estimate mean(values).
        min_margin: A lower bound on the margin, as in `estimate_difference`.

    Returns:
        The difference of the means, and the half-width of its interval.

    Raises:
        ValueError: `values` and `baseline` do not have the same stacks.
    """
    if baseline is None:
        baseline = pd.Series(0.0, values.index)
    stack_means = values.groupby("stack").mean()
    baseline_stack_means = baseline.groupby("stack").mean()
    unpaired_stacks = stack_means.index.symmetric_difference(baseline_stack_means.index)
    if not unpaired_stacks.empty:
        raise ValueError(f"values and baseline differ in the stacks {list(unpaired_stacks)}")

    over_images = estimate_difference(stack_means - baseline_stack_means)
    over_seeds = estimate_difference(_compute_seed_means(values), _compute_seed_means(baseline))
    margin = float(np.hypot(over_images.margin, over_seeds.margin))
    return Estimate(over_images.mean, max(margin, min_margin))


def compare_durations(duration: float, baseline_duration: float) -> str:
    """Test the claim that one duration is shorter than another.

    Args:
        duration: A positive duration.
        baseline_duration: The duration to undercut, in the same unit.

    Returns:
        `INCONCLUSIVE` within `TIMING_NOISE_FACTOR`, and otherwise `HOLDS` or `FAILS`.
    """
    log_speedup = np.log(baseline_duration / duration)
    return Estimate(log_speedup, np.log(TIMING_NOISE_FACTOR)).compare_to()


def to_verdict(is_true: bool) -> str:
    """Convert the outcome of a test that has no measurement noise.

    Args:
        is_true: Whether the claim is true.

    Returns:
        `HOLDS` or `FAILS`.
    """
    return HOLDS if is_true else FAILS


def combine_cases(verdicts: Iterable[str]) -> str:
    """Combine the verdicts on a claim that may hold in only some of its cases.

    Args:
        verdicts: One verdict per case.

    Returns:
        `HOLDS` if all hold, or `IN_PART` if some do. Otherwise `FAILS` if all fail, and
        `INCONCLUSIVE` if a case remains in which the claim may hold.
    """
    distinct_verdicts = set(verdicts)
    if HOLDS in distinct_verdicts:
        return HOLDS if len(distinct_verdicts) == 1 else IN_PART
    return FAILS if distinct_verdicts == {FAILS} else INCONCLUSIVE


def require_all(verdicts: Iterable[str]) -> str:
    """Combine the verdicts on a claim that one counterexample refutes, such as "the fastest".

    Args:
        verdicts: One verdict per competing method.

    Returns:
        `FAILS` if any fails, else `INCONCLUSIVE` if any is inconclusive, else `HOLDS`.
    """
    distinct_verdicts = set(verdicts)
    if FAILS in distinct_verdicts:
        return FAILS
    if INCONCLUSIVE in distinct_verdicts:
        return INCONCLUSIVE
    return HOLDS


def get_processor_name(device: str) -> str:
    """Return the word for a torch device in a claim's text.

    Args:
        device: "cpu" or "cuda".

    Returns:
        "CPU" or "GPU".
    """
    return "CPU" if device == "cpu" else "GPU"


def require_gpu(claim: Claim, device: str) -> Claim:
    """Withhold the verdict on a claim about GPU run times if they were measured on a CPU.

    Args:
        claim: The claim, with the verdict that our measurements give.
        device: The device on which they were made: "cpu" or "cuda".

    Returns:
        `claim`, or on a CPU a copy that keeps the evidence and has the verdict `UNTESTED`.
    """
    if device != "cpu":
        return claim
    finding = f"We have no GPU timings, and a CPU can rank methods differently. {claim.our_finding}"
    return claim._replace(our_finding=finding, verdict=UNTESTED)


def _compute_seed_means(scores: pd.Series) -> ArrayLike:
    """Return the mean of each seed, or a single mean if there is no index level "seed"."""
    if "seed" in scores.index.names:
        return scores.groupby("seed").mean().to_numpy()
    return float(scores.mean())
