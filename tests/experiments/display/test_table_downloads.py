"""The CSV and LaTeX that a table offers for download."""

import base64
import io
import re

import numpy as np
import pandas as pd
import pytest

from mfif_experiments.display import show
from mfif_experiments.display.latex_tables import convert_to_latex
from mfif_experiments.display.markdown import format_markdown_table


def read_download(output, extension):
    match = re.search(rf'\.{extension}" href="data:[^,]*,([^"]*)"', output.data)
    return base64.b64decode(match[1]).decode()


def export_column_as_csv(cells):
    output = show.table(pd.DataFrame({"Q": cells}), "Title")
    return pd.read_csv(io.StringIO(read_download(output, "csv")), index_col=0)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (0.123456789, {"Q": 0.123456789}),
        (-2, {"Q": -2}),
        ("-0.02", {"Q": -0.02}),
        ("\N{MINUS SIGN}0.02", {"Q": -0.02}),
        ("+0.0005", {"Q": 0.0005}),
        ("39,798,280", {"Q": 39798280}),
        ("12 %", {"Q": 12, "Q (unit)": "%"}),
        ("0.72 ± 0.01", {"Q": 0.72, "Q (plus or minus)": 0.01}),
        ("0.72 ± nan", {"Q": 0.72}),
        ("0.3 [0.1, 0.5]", {"Q": 0.3, "Q (lower bound)": 0.1, "Q (upper bound)": 0.5}),
        ("3 (-1 to +5) *", {"Q": 3, "Q (lower bound)": -1, "Q (upper bound)": 5, "Q (note)": "*"}),
        ("7,042 weights", {"Q": "7,042 weights"}),
    ],
)
def test_csv_has_one_column_for_each_number_in_a_cell(cell, expected):
    assert export_column_as_csv([cell]).iloc[0].to_dict() == expected


def test_csv_moves_text_out_of_a_numeric_column():
    table = export_column_as_csv([0.5, "0.72 ± 0.01", "not run", None, ""])
    np.testing.assert_array_equal(table["Q"], [0.5, 0.72, np.nan, np.nan, np.nan])
    assert table["Q (note)"].dropna().to_dict() == {2: "not run"}


def test_csv_escapes_formulas_in_headers_labels_and_cells():
    output = show.table(pd.DataFrame({"=A1": ["-1+A2"]}, ["@A3"]), "Title")
    assert read_download(output, "csv") == "label 1,'=A1\n'@A3,'-1+A2\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.72 ± 0.01", r"0.72 $\pm$ 0.01"),
        ("p-CNN, DDFF-12: (-1, 2)", "p-CNN, DDFF-12: ($-$1, 2)"),
        ("Q_CB < 5% & a_b", r"$Q_\mathrm{CB}$ \textless{} 5\% \& a\_b"),
        ("φ λ Φ m²", r"$\phi$ $\lambda$ $\Phi$ m$^2$"),
        ("by {cite:t}`li_2013, ma2020`", r"by \cite{li_2013,ma2020}"),
        ("`make_data`", r"\texttt{make\_data}"),
        ("[3] Möller 深", r"{[}3] M\"{o}ller U+6DF1"),
    ],
)
def test_convert_to_latex_replaces_markup_and_symbols(text, expected):
    assert convert_to_latex(text) == expected


def test_latex_has_the_title_rounding_and_bold_cells_of_the_page():
    values = pd.DataFrame({"Q_G": [0.126, -0.2]}, ["a", "b"])
    latex = read_download(show.table(values, "Means\nin dB", best=["Q_G"], digits=2), "tex")
    assert latex.startswith("% Means in dB\n\\begin{tabular}")
    assert r"a & \textbf{0.13} \\" in latex
    assert r"b & $-$0.20 \\" in latex


def test_format_markdown_table_leaves_missing_values_empty():
    table = pd.DataFrame({"x": [1.5, np.nan]}, ["a", "b"])
    assert format_markdown_table(table) == "|  | x |\n| --- | --- |\n| a | 1.5 |\n| b |  |\n"
