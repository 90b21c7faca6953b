"""Results that are not ours: the DTMNet paper's tables, and the scores of published outputs."""

from pathlib import Path

import numpy as np
import pandas as pd

#: The paper's four metrics, in its order.
SCORES = ["Q_MI", "Q_G", "Q_Y", "Q_CB"]
#: The titles of the paper's test sets, by dataset name.
DATASET_TITLES = {"lytro": "Lytro", "nature": "Nature", "mffw": "MFFW"}
#: The table label of each method, by its name in the library.
METHOD_LABELS = {
    "dct": "DCT",
    "im": "IM",
    "gf": "GF",
    "dsift": "DSIFT",
    "cnn": "CNN",
    "pcnn": "p-CNN",
    "drpl": "DRPL",
    "mmfnet": "MMF-Net",
    "geunet": "GEU-Net",
    "dtmnet": "DTMNet",
    "dtmstack": "DTMStack",
}


def _build_score_table(rows: dict[str, list[float]]) -> pd.DataFrame:
    """Build a table with the columns `SCORES` from values by label."""
    return pd.DataFrame.from_dict(rows, "index", columns=SCORES)


#: The kernel matrix, errors included. It was read from the paper's extracted text, which may have
#: introduced some of them.
FIG_2 = np.array([
    [-0.3333, 0.3333, 0.3333, 0.3333, 0.3333, 0.3333, 0.3333, 0.3333, 0.3333],
    [-0.5164, -0.3873, -0.2582, -0.1291, 0, 0.1281, 0.2582, 0.3873, 0.5164],
    [0.5318, 0.1330, -0.1519, -0.3229, 0, -0.3229, -0.1519, 0.1330, 0.5318],
    [-0.4449, 0.2225, 0.4132, 0.2860, 0, -0.2860, -0.4132, -0.2225, 0.4449],
    [0.3219, -0.4693, -0.2458, 0.2011, 0, 0.2011, -0.2458, -0.4693, 0.3219],
    [-0.1849, 0.5085, -0.1849, -0.4610, 0, 0.4610, 0.1849, -0.5085, 0.1849],
    [0.0899, -0.3820, 0.4944, 0.0225, 0, 0.0225, 0.4944, -0.3820, 0.0899],
    [-0.0341, 0.2048, -0.4780, 0.4780, 0, -0.4780, 0.4780, -0.2048, 0.0341],
    [0.0088, -0.0705, 0.2468, -0.4936, 0, -0.4936, 0.2468, -0.0705, 0.0088],
])  # fmt: skip

#: The scores, parameter count and seconds per pair for each kernel order p.
TABLE_1 = _build_score_table({
    "p = 3": [1.0849, 0.6975, 0.9817, 0.7512],
    "p = 4": [1.0939, 0.7058, 0.9840, 0.7685],
    "p = 5": [1.1033, 0.7134, 0.9888, 0.7861],
    "p = 6": [1.0990, 0.7114, 0.9856, 0.7819],
})  # fmt: skip
TABLE_1["parameters"] = [6500, 7600, 8900, 10300]
TABLE_1["seconds"] = [0.3131, 0.3201, 0.3371, 0.3551]

#: The mean scores of each method, by dataset.
TABLE_2 = {
    "lytro": _build_score_table({
        "DCT": [0.8357, 0.6110, 0.9146, 0.6738],
        "IM": [1.1419, 0.7174, 0.9787, 0.7952],
        "GF": [1.0980, 0.7204, 0.9817, 0.7975],
        "DSIFT": [1.1876, 0.7266, 0.9877, 0.8093],
        "CNN": [1.1512, 0.7250, 0.9871, 0.8084],
        "p-CNN": [1.1773, 0.7234, 0.9860, 0.8049],
        "DRPL": [1.1895, 0.7274, 0.9867, 0.8067],
        "MMF-Net": [0.9719, 0.6576, 0.9517, 0.7508],
        "GEU-Net": [1.1564, 0.7140, 0.9798, 0.7858],
        "DTMNet": [1.1928, 0.7282, 0.9886, 0.8089],
    }),
    "nature": _build_score_table({
        "DCT": [0.9377, 0.5974, 0.8894, 0.6811],
        "IM": [1.2260, 0.7111, 0.9747, 0.7884],
        "GF": [1.1397, 0.7019, 0.9640, 0.7767],
        "DSIFT": [1.2565, 0.7184, 0.9797, 0.8048],
        "CNN": [1.2286, 0.7180, 0.9852, 0.8040],
        "p-CNN": [1.2406, 0.7077, 0.9707, 0.7913],
        "DRPL": [1.2482, 0.7049, 0.9614, 0.7831],
        "MMF-Net": [1.0554, 0.6340, 0.8950, 0.7039],
        "GEU-Net": [1.2545, 0.7126, 0.9809, 0.7910],
        "DTMNet": [1.2692, 0.7197, 0.9862, 0.8081],
    }),
    "mffw": _build_score_table({
        "DCT": [0.7985, 0.5646, 0.8755, 0.6291],
        "IM": [1.0932, 0.6893, 0.9652, 0.7364],
        "GF": [0.9594, 0.6779, 0.9652, 0.7364],
        "DSIFT": [1.1426, 0.6906, 0.9404, 0.7341],
        "CNN": [1.0915, 0.6818, 0.9735, 0.7415],
        "p-CNN": [1.1338, 0.6839, 0.9625, 0.7393],
        "DRPL": [1.1462, 0.6886, 0.9312, 0.7152],
        "MMF-Net": [0.9535, 0.6001, 0.8705, 0.6410],
        "GEU-Net": [1.1215, 0.6971, 0.9780, 0.7494],
        "DTMNet": [1.1853, 0.7036, 0.9834, 0.7510],
    }),
}  # fmt: skip

#: Millions of parameters, and seconds per pair on an Intel Core i5-8300H with a GeForce GTX 1060.
TABLE_3 = pd.DataFrame(
    {
        "millions": [None, None, None, None, 4.93, 0.31, 1.07, 5.22, 2.16, 0.01],
        "seconds": [0.49, 16.94, 2.74, 3.36, 79.09, 3.52, 3.55, 8.92, 1.65, 0.32],
    },
    TABLE_2["lytro"].index,
)

#: The ablation of the kernels: mean scores on Lytro.
TABLE_4 = _build_score_table({
    "learned kernels": [1.1862, 0.6259, 0.9158, 0.7182],
    "DCT kernels": [1.1891, 0.6467, 0.9383, 0.7344],
    "Tchebichef kernels": [1.1928, 0.7282, 0.9886, 0.8089],
})  # fmt: skip


def format_scores(scores: pd.Series) -> str:
    """Format the paper's four scores as it prints them.

    Args:
        scores: Values by metric, including `SCORES`.

    Returns:
        The values in the order of `SCORES`, to four decimals, separated by slashes.
    """
    return " / ".join(f"{scores[name]:.4f}" for name in SCORES)


def read_published_outputs(dataset: str) -> pd.DataFrame:
    """Read the scores of other methods' published fused images, computed outside this project.

    Only lossless outputs are comparable, and on MFFW only those made from the same copy of the
    dataset. Any other output scores far too low, which would bias the comparison in our favor.

    Args:
        dataset: A key of `DATASET_TITLES`, or "mffw-jpeg" for the JPEG copy of MFFW.

    Returns:
        The year and the mean `SCORES`, by method.
    """
    table = pd.read_csv(Path(__file__).with_name("published-outputs.csv"), index_col="method")
    is_comparable = (table.dataset == dataset) & (table.lossless == "yes") & table.year.notna()
    if dataset.startswith("mffw"):
        input_format = "tiff" if dataset == "mffw" else "jpeg"
        is_comparable &= table.closer_inputs == input_format
    outputs = table[is_comparable].rename(index={"GFF": "GF"})
    return outputs.astype({"year": int})[["year", *SCORES]]
