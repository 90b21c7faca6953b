"""The registry of fusion scores, and their parallel evaluation."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mfif_core.metrics import congruency, features, information, perception, structure
from mfif_core.metrics.inputs import ScoreInputs
from mfif_core.metrics.source_groups import SourceGroup
from mfif_stack.errors import InputError
from mfif_stack.threads import parallel_map


class Score(NamedTuple):
    """One fusion score. The last three fields are its row in the book's reference.

    Attributes:
        compute: Takes the gray levels of A, of B and of the fused images, and gives one value for
            each fused image.
        better_direction: Which values are better.
        description: What the score measures.
        citation: The paper that defines it.
    """

    compute: Callable[..., Iterable[float]]
    better_direction: Literal["larger", "smaller", "nearer to zero"]
    description: str
    citation: str

    def compute_merit(self, values: NDArray) -> NDArray:
        """Convert values of this score for ranking.

        Args:
            values: An array of any shape.

        Returns:
            An array of that shape in which larger is better.
        """
        if self.better_direction == "larger":
            return values
        if self.better_direction == "smaller":
            return -values
        return -np.abs(values)


SCORES = {
    "Q_MI": Score(
        information.compute_q_mi, "larger", "normalised mutual information", "Hossny et al. 2008"
    ),
    "Q_G": Score(features.compute_q_g, "larger", "edges kept", "Xydeas and Petrović 2000"),
    "Q_Y": Score(
        structure.compute_q_y, "larger", "similarity to the better source", "Yang et al. 2008"
    ),
    "Q_CB": Score(perception.compute_q_cb, "larger", "visible contrast kept", "Chen and Blum 2009"),
    "Q_TE": Score(information.compute_q_te, "larger", "Tsallis information", "Nava et al. 2007"),
    "Q_NCIE": Score(
        information.compute_q_ncie, "larger", "nonlinear correlation", "Wang et al. 2008"
    ),
    "Q_M": Score(features.compute_q_m, "larger", "wavelet details kept", "Wang and Liu 2008"),
    "Q_SF": Score(
        features.compute_q_sf, "nearer to zero", "detail gained or lost", "Zheng et al. 2007"
    ),
    "Q_P": Score(congruency.compute_q_p, "larger", "phase congruency kept", "Zhao et al. 2007"),
    "Q_S": Score(
        structure.compute_q_s, "larger", "similarity by variance", "Piella and Heijmans 2003"
    ),
    "Q_W": Score(
        structure.compute_q_w, "larger", "Q_S where there is detail", "Piella and Heijmans 2003"
    ),
    "Q_E": Score(
        structure.compute_q_e, "larger", "Q_W of image and edges", "Piella and Heijmans 2003"
    ),
    "Q_C": Score(structure.compute_q_c, "larger", "similarity by covariance", "Cvejic et al. 2005"),
    "Q_CV": Score(perception.compute_q_cv, "smaller", "visible error", "Chen and Varshney 2007"),
}
#: The scores of the DTMNet paper's tables.
DEFAULT_SCORES = ("Q_MI", "Q_G", "Q_Y", "Q_CB")
#: These take longest, so they are scheduled first.
_SLOW_SCORES = ("Q_P", "Q_CB")


def resolve_score_names(scores: str | Sequence[str] | None) -> list[str]:
    """Expand a selection of scores.

    Args:
        scores: One name, a sequence of names, "all", or None for `DEFAULT_SCORES`.

    Returns:
        Keys of `SCORES`, without duplicates, in the order given.

    Raises:
        InputError: A name is unknown.
    """
    if scores is None:
        scores = DEFAULT_SCORES
    names = [scores] if isinstance(scores, str) else scores
    for name in names:
        if name not in (*SCORES, "all"):
            raise InputError(f"unknown score {name!r}: choose all, or from {', '.join(SCORES)}")
    if "all" in names:
        return list(SCORES)
    return list(dict.fromkeys(names))


def compute_scores(inputs: ScoreInputs, names: Sequence[str]) -> NDArray:
    """Score every fused image against its sources, with the scores in parallel threads.

    Args:
        inputs: The prepared images.
        names: Keys of `SCORES`.

    Returns:
        A float64 array (fused image count, score count). An undefined score is NaN.
    """
    values = np.empty((len(inputs.fused), len(names)))

    def fill_column(job: tuple[int, SourceGroup]) -> None:
        column, group = job
        score = SCORES[names[column]]
        fused_images = [inputs.fused[index] for index in group.fused_indices]
        with np.errstate(divide="ignore", invalid="ignore"):
            values[group.fused_indices, column] = list(score.compute(*group.sources, *fused_images))

    columns = sorted(range(len(names)), key=lambda column: names[column] not in _SLOW_SCORES)
    parallel_map(fill_column, product(columns, inputs.groups))
    return values
