"""`mfif compare`. Each test runs in `comparison_directory`."""

import csv
import shutil
from pathlib import Path

import cv2
import pytest
from helpers import write_rgb_image

from mfif_core import write_image

pytestmark = pytest.mark.usefixtures("comparison_directory")


def test_compare_command_marks_the_best_in_each_score_direction(pair_scenes, run_mfif):
    for name, scene in pair_scenes.items():
        write_rgb_image(Path(f"first/{name}_fused.png"), cv2.blur(scene.sharp, (5, 5)))
    stdout = run_mfif(
        "compare", "pairs", "--outputs", "first", "truth", "--scores", "Q_G,Q_SF,Q_CV"
    )
    lines = stdout.splitlines()
    blurred_line = next(line for line in lines if line.startswith("first"))
    truth_line = next(line for line in lines if line.startswith("truth"))
    assert (blurred_line.count("*"), truth_line.count("*")) == (0, 3)
    assert sum("first - truth" in line for line in lines) == 3


def remove_top_row(path):
    cv2.imwrite(path, cv2.imread(path)[1:])


@pytest.mark.parametrize(
    ("inject_fault", "message"),
    [
        (lambda: Path("pairs/s2_B.png").unlink(), "s2_A.png has no partner"),
        (lambda: shutil.copy("pairs/s2_B.png", "pairs/s2_B.bmp"), "s2_B.bmp and"),
        (lambda: shutil.copy("pairs/s2_B.png", "pairs/s2_C.png"), "s2_C.png is in no pair"),
        (lambda: Path("first/s1_fused.png").unlink(), "first has no image for s1"),
        (lambda: shutil.copy("truth/s1.bmp", "first"), "both match the pair s1"),
        (lambda: shutil.copy("truth/s1.bmp", "first/of_s1_s2.bmp"), "s1 or of s2"),
        (lambda: remove_top_row("first/s10_fused.png"), "s10_fused.png is 80x63"),
        (lambda: Path("t.csv").write_text("existing"), "t.csv exists"),
    ],
)
def test_compare_command_names_the_faulty_file(run_rejected_command, inject_fault, message):
    inject_fault()
    assert message in run_rejected_command("compare", "pairs", "--outputs", "first", "-o", "t.csv")


def test_compare_command_escapes_labels_and_marks_lossy_outputs(
    comparison_directory, pair_scenes, run_mfif
):
    label = "=1+1 & a_b|<i>%"
    directory = comparison_directory / label
    directory.mkdir()
    for name, scene in pair_scenes.items():
        write_image(directory / f"{name}.jpg", scene.sharp)
    table_options = ["-o", "t.csv", "-o", "t.md", "-o", "t.tex"]
    stdout = run_mfif("compare", "pairs", "--outputs", directory, "first", *table_options)
    assert f"{label} (lossy)" in stdout
    rows = csv.DictReader(Path("t.csv").read_text().splitlines())
    expected_cells = [(f"'{label}", "True"), ("first", "False")] * 3
    assert [(row["method"], row["lossy"]) for row in rows] == expected_cells
    assert r"| =1+1 \& a\_b\|\<i\>% (lossy) |" in Path("t.md").read_text()
    latex = Path("t.tex").read_text()
    assert r"{=1+1 \& a\_b\textbar{}\textless{}i\textgreater{}\% (lossy)} &" in latex
