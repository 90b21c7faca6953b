"""The HTML of a results table."""

import pandas as pd

from mfif_experiments.display import show


def test_table_bolds_best_score_and_escapes_html():
    table = pd.DataFrame({"Q": [0.1, 0.2], "note": ["<i>", ""]}, ["<a>", "b"])
    html = show.table(table, "Title", best=["Q"]).data
    assert html.count("<b>") == 1
    assert "<b>0.2000</b>" in html
    assert "<i>" not in html
    assert "<a>" not in html
