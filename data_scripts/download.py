"""Download the public data sets into $MFIF_DATA, and check every file against its SHA-256."""

import argparse
import hashlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.parse import quote

import requests
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from mfif_experiments.data import datasets, depth_sets
from mfif_stack.io.files import atomic_write

DEFAULT_SERVER = "https://raw.githubusercontent.com"
#: That server rate-limits anonymous requests. A retry obeys Retry-After or, without that header,
#: backs off exponentially up to two minutes: about 15 minutes in all.
RETRY_POLICY = Retry(12, connect=2, backoff_factor=2, status_forcelist=(429, 500, 502, 503, 504))
#: `RETRY_POLICY` covers a request only until its headers arrive. These attempts cover its body.
BODY_ATTEMPT_COUNT = 6
#: The timeout of connecting, and of each read from the socket.
TIMEOUT_SECONDS = 60
#: The number of concurrent requests.
WORKER_COUNT = 4


def download_body(session: requests.Session, url: str, expected_size: int) -> bytes:
    """Request a URL, and repeat the request if the body is truncated.

    Args:
        session: The HTTP session.
        url: The address of the file.
        expected_size: The file's size in bytes, for responses without a Content-Length.

    Returns:
        The complete body.

    Raises:
        ConnectionError: If the body is truncated in all `BODY_ATTEMPT_COUNT` attempts.
        requests.RequestException: If the request fails, or the status is an error.
    """
    for attempt in range(BODY_ATTEMPT_COUNT):
        if attempt:
            time.sleep(RETRY_POLICY.backoff_factor * 2 ** (attempt - 1))
        with session.get(url, timeout=TIMEOUT_SECONDS, stream=True) as response:
            response.raise_for_status()
            try:
                body = response.content
            except requests.RequestException:
                continue
        # Without a declared length, a closed connection looks like the end of the body.
        if "Content-Length" in response.headers or len(body) >= expected_size:
            return body
    raise ConnectionError(f"the transfer of {url} was cut {BODY_ATTEMPT_COUNT} times")


def download_file(
    session: requests.Session, row: dict[str, str], data_root: Path, server: str
) -> int:
    """Download one file, unless a copy with the expected checksum exists.

    Args:
        session: The HTTP session.
        row: The file's row in the manifest.
        data_root: The directory below which the file is written.
        server: The base URL, without a trailing slash.

    Returns:
        The file's size in bytes.

    Raises:
        OSError: If the request or the write fails.
        ValueError: If the body's SHA-256 differs from the manifest's.
    """
    path = data_root / row["file"]
    size = int(row["bytes"])
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == row["sha256"]:
        return size
    url = f"{server}/{row['repo']}/{row['commit']}/{quote(row['path'])}"
    path.parent.mkdir(parents=True, exist_ok=True)
    body = download_body(session, url, size)
    if hashlib.sha256(body).hexdigest() != row["sha256"]:
        raise ValueError(f"{url} is not the published file")
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(body)
    return size


def download_dataset(name: str, data_root: Path, server: str) -> None:
    """Print a set's citation and terms, and download its files with a progress bar.

    Args:
        name: A key of `datasets.SOURCES`.
        data_root: The directory below which the files are written.
        server: The base URL, without a trailing slash.

    Raises:
        OSError: If a request or a write fails.
        ValueError: If a file's SHA-256 differs from the manifest's.
    """
    source = datasets.SOURCES[name]
    print(f"{source.title}\n  Cite:  {source.citation}\n  Terms: {source.terms}", flush=True)
    rows = [row for file, row in datasets.read_manifest().items() if file.startswith(f"{name}/")]
    total_size = sum(int(row["bytes"]) for row in rows)
    with (
        tqdm(total=total_size, unit="B", unit_scale=True) as progress_bar,
        requests.Session() as session,
        ThreadPoolExecutor(WORKER_COUNT) as pool,
    ):
        session.mount(server, HTTPAdapter(max_retries=RETRY_POLICY))
        download_row = partial(download_file, session, data_root=data_root, server=server)
        for size in pool.map(download_row, rows):
            progress_bar.update(size)


def _print_manual_instructions() -> None:
    """Print how to obtain each missing set and checkpoint that this script cannot download."""
    available_names = depth_sets.list_available_manual_datasets()
    for name, (_, instructions) in depth_sets.MANUAL_DOWNLOADS.items():
        if name not in available_names:
            path = depth_sets.get_manual_dataset_path(name)
            print(f"Optional, by hand. {instructions}\n  as {path}")
    for method, drive_id in depth_sets.CHECKPOINT_DRIVE_IDS.items():
        path = depth_sets.get_checkpoint_path(method)
        if not path.exists():
            url = f"https://drive.google.com/file/d/{drive_id}/view"
            print(f"Optional, by hand. The authors' trained {method.upper()}: {url}\n  as {path}")


def main(argv: list[str] | None = None) -> int:
    """Download the requested sets. A failure in one does not stop the others.

    Args:
        argv: The command-line arguments, or None for `sys.argv`.

    Returns:
        The exit status: 0, or 1 if any set is incomplete.
    """
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help=f"default: {' '.join(datasets.SOURCES)}")
    parser.add_argument("--server", default=DEFAULT_SERVER, help="a mirror of %(default)s")
    args = parser.parse_args(argv)
    unknown_names = set(args.sets) - set(datasets.SOURCES)
    if unknown_names:
        parser.error(f"unknown sets: {', '.join(sorted(unknown_names))}")
    exit_status = 0
    for name in args.sets or datasets.SOURCES:
        try:
            download_dataset(name, datasets.get_data_root(), args.server)
        except (OSError, ValueError) as error:
            print(f"error: {name} is incomplete: {error}", file=sys.stderr)
            exit_status = 1
    if not args.sets:
        _print_manual_instructions()
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
