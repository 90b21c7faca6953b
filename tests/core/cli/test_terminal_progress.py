"""The progress bar of a command."""

import sys

from mfif_core.cli.main import main


def test_fuse_command_shows_progress_on_terminal(stack_directory, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True, raising=False)
    assert main(["fuse", str(stack_directory), "-o", str(tmp_path / "o.png")]) == 0
    assert "0/3" in capfd.readouterr().err
