"""The tables of the DFV poster (Yang, Huang and Zhou, CVPR 2022), as published."""

import pandas as pd

#: The poster's row labels, by the name of the method or recipe that implements each.
METHOD_LABELS = {
    "vdff": "VDFF",
    "rdf": "RDF",
    "ddff": "DDFF",
    "defocusnet": "DefocusNet",
    "fv": "FV",
    "dfv": "DFV",
}
#: The scores of which a larger value is better: percentages of pixels under an error threshold.
ACCURACY_SCORES = ["delta1", "delta2", "delta3"]
#: The scores of which a smaller value is better.
ERROR_SCORES = ["MSE", "RMS", "log RMS", "Abs. rel.", "Sqr. rel.", "Bump."]
#: The poster's scores, in its order.
SCORES = ["MSE", "RMS", "log RMS", "Abs. rel.", "Sqr. rel.", *ACCURACY_SCORES, "Bump.", "avgUnc."]
#: The number of decimals with which the book shows each column.
DIGITS = {
    "MSE": 4,
    "RMS": 3,
    "log RMS": 2,
    "Abs. rel.": 2,
    "Sqr. rel.": 4,
    "delta1": 1,
    "delta2": 1,
    "delta3": 1,
    "Bump.": 2,
    "avgUnc.": 2,
    "ms": 1,
}


def _build_table(*rows: list[float]) -> pd.DataFrame:
    """Build a table from one row per method. The last two values, ms and avgUnc., are optional."""
    value_order = [*SCORES[:-1], "ms", SCORES[-1]]
    records = [dict(zip(value_order, row, strict=False)) for row in rows]
    return pd.DataFrame(records, index=list(METHOD_LABELS.values()), columns=[*SCORES, "ms"])


#: The poster's tables, by dataset. FoD500's errors are in meters, and DDFF-12's in disparity.
TABLES = {
    "fod500": _build_table(  # Table 1
        [0.2966, 0.505, 0.87, 1.18, 0.8562, 17.92, 32.66, 50.31, 1.12],
        [0.1115, 0.322, 0.71, 0.46, 0.2395, 39.48, 64.65, 76.13, 1.54],
        [0.0334, 0.167, 0.27, 0.17, 0.0356, 72.82, 89.96, 96.26, 1.74, 50.6],
        [0.0218, 0.134, 0.24, 0.15, 0.0359, 81.14, 93.31, 96.62, 2.52, 24.7],
        [0.0188, 0.125, 0.21, 0.14, 0.0243, 81.16, 94.97, 98.08, 1.45, 18.1, 0.24],
        [0.0205, 0.129, 0.21, 0.13, 0.0239, 81.90, 94.68, 98.05, 1.43, 18.2, 0.17],
    ),
    "ddff12": _build_table(  # Table 2
        [156.55e-4, 0.1214, 0.98, 1.38, 241.2e-3, 15.26, 29.46, 44.89, 0.43],
        [91.81e-4, 0.0941, 0.91, 1.00, 139.4e-3, 15.65, 33.08, 47.48, 1.33],
        [8.97e-4, 0.0276, 0.28, 0.24, 9.47e-3, 61.26, 88.70, 96.49, 0.52, 191.7],
        [8.61e-4, 0.0255, 0.23, 0.17, 6.00e-3, 72.56, 94.15, 97.92, 0.46, 34.3],
        [6.49e-4, 0.0228, 0.23, 0.18, 7.10e-3, 71.93, 92.80, 97.86, 0.42, 33.2, 0.0520],
        [5.70e-4, 0.0213, 0.21, 0.17, 6.26e-3, 76.74, 94.23, 98.14, 0.42, 33.3, 0.0499],
    ),
}
#: From the supplement: DFV's MSE on DDFF-12, trained and tested with each number of frames.
MSE_BY_FRAME_COUNT = (
    pd.Series([9.68, 6.66, 6.45, 6.63, 6.01, 6.19, 5.92, 5.90, 6.45], range(2, 11)) / 1e4
)
