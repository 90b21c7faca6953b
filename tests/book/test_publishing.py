"""The check that a published book shows the public data sets."""

from publishing import find_pages_with_substitutes

from mfif_experiments.data import datasets


def test_find_pages_with_substitutes_detects_built_in_scene(tmp_path, monkeypatch):
    monkeypatch.setenv("MFIF_DATA", str(tmp_path))
    chapter_directory = tmp_path / "chapters"
    chapter_directory.mkdir()
    (chapter_directory / "real.html").write_text("Lytro 01 (Nejati, Samavi and Shirani)")
    substitute = datasets.example("lytro", "01")
    (chapter_directory / "substitute.html").write_text(substitute.credit)
    assert find_pages_with_substitutes(tmp_path) == ["substitute.html"]
