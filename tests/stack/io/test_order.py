"""Files are sorted by the numbers in their names."""

from pathlib import Path

import pytest

from mfif_stack.io.order import sort_paths_numerically


@pytest.mark.parametrize(
    "names",
    [
        "z-10 z-7.5 z-2.5 z0 z2.5 z10",
        "cover2 img-1 img-2 img-10",
        "2026-01-02_9 2026-01-02_10 2026-01-03_1",
        "IMG_9998 IMG_9999 IMG_0001 IMG_0002",
        "f0000 f0500 f5000 f9999",
        "1.1 1.2 1.9 1.10 1.11",
        "z0.25 z0.5 z0.75 z1 z1.25",
        "z0.05 z0.10 z0.15 z1.00",
        "fly fly(1) fly(2) fly(10)",
        "far middle near",
    ],
)
def test_sort_paths_numerically_parses_signs_versions_and_counters(names):
    paths = [Path(f"{name}.tif") for name in names.split()]
    assert sort_paths_numerically(paths[::-1]) == paths
    assert sort_paths_numerically(sorted(paths)) == paths
