"""`data_scripts/download.py`, against an HTTP server on the loopback interface."""

import hashlib
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import download
import pytest

from mfif_core import InputError
from mfif_experiments.data import datasets

CONTENT = b"pixels" * 1000
FILE_NAME = "lytro/triple/1.jpg"


class RateLimitingHandler(SimpleHTTPRequestHandler):
    """Answers the next `remaining_refusals` requests with status 429, and then serves files."""

    remaining_refusals = 0

    def do_GET(self):
        RateLimitingHandler.remaining_refusals -= 1
        if RateLimitingHandler.remaining_refusals >= 0:
            self.send_error(429)
        else:
            super().do_GET()


@dataclass(frozen=True)
class Mirror:
    """A running server, the one file that it serves, and the destination of that file."""

    url: str
    served_path: Path
    local_path: Path

    def run_download(self):
        """Run the script against this server, and return its exit status."""
        return download.main(["lytro", "--server", self.url])


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Replace the manifest by a one-file Lytro set, and serve that file."""
    served_path = tmp_path / "www/owner/repo/abc/Triple Series/1.jpg"
    served_path.parent.mkdir(parents=True)
    served_path.write_bytes(CONTENT)
    row = {
        "file": FILE_NAME,
        "repo": "owner/repo",
        "commit": "abc",
        "path": "Triple Series/1.jpg",
        "bytes": str(len(CONTENT)),
        "sha256": hashlib.sha256(CONTENT).hexdigest(),
    }
    monkeypatch.setattr(datasets, "read_manifest", lambda: {FILE_NAME: row})
    monkeypatch.setenv("MFIF_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(download, "RETRY_POLICY", download.RETRY_POLICY.new(backoff_factor=0))
    monkeypatch.setattr(RateLimitingHandler, "remaining_refusals", 0)
    handler = partial(RateLimitingHandler, directory=tmp_path / "www")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield Mirror(url, served_path, local_path=tmp_path / "data" / FILE_NAME)
        server.shutdown()


def test_download_fetches_once_and_prints_terms_and_progress(mirror, capsys):
    assert mirror.run_download() == 0
    assert mirror.local_path.read_bytes() == CONTENT
    stdout, stderr = capsys.readouterr()
    assert datasets.SOURCES["lytro"].citation in stdout
    assert datasets.SOURCES["lytro"].terms in stdout
    assert "100%" in stderr
    mirror.served_path.unlink()
    assert mirror.run_download() == 0


def test_download_retries_status_429_and_writes_default_permissions(mirror, tmp_path):
    RateLimitingHandler.remaining_refusals = 3
    assert mirror.run_download() == 0
    reference_path = tmp_path / "reference"
    reference_path.touch()
    assert mirror.local_path.stat().st_mode == reference_path.stat().st_mode
    mirror.local_path.unlink()
    RateLimitingHandler.remaining_refusals = 99
    assert mirror.run_download() == 1


def test_download_replaces_corrupted_file(mirror):
    mirror.run_download()
    mirror.local_path.write_bytes(b"corrupted")
    with pytest.raises(InputError, match="not the published file"):
        datasets.get_verified_path(FILE_NAME)
    assert mirror.run_download() == 0
    assert mirror.local_path.read_bytes() == CONTENT


@pytest.mark.parametrize("fault", ["modified", "missing"])
def test_download_fails_without_output_for_bad_remote_file(mirror, capsys, fault):
    if fault == "modified":
        mirror.served_path.write_bytes(b"something else")
    else:
        mirror.served_path.unlink()
    assert mirror.run_download() == 1
    assert "lytro is incomplete" in capsys.readouterr().err
    assert not list(mirror.local_path.parent.iterdir())


@pytest.mark.parametrize("has_length", [True, False])
@pytest.mark.parametrize(("truncation_count", "exit_status"), [(2, 0), (99, 1)])
def test_download_retries_truncated_body(
    mirror, monkeypatch, capsys, has_length, truncation_count, exit_status
):
    truncated_bodies = iter([CONTENT[:100]] * truncation_count)

    def send_body(handler):
        handler.send_response(200)
        if has_length:
            handler.send_header("Content-Length", str(len(CONTENT)))
        handler.end_headers()
        handler.wfile.write(next(truncated_bodies, CONTENT))

    monkeypatch.setattr(RateLimitingHandler, "do_GET", send_body)
    assert mirror.run_download() == exit_status
    assert ("was cut" in capsys.readouterr().err) == bool(exit_status)
    expected_contents = [] if exit_status else [CONTENT]
    assert [path.read_bytes() for path in mirror.local_path.parent.iterdir()] == expected_contents
