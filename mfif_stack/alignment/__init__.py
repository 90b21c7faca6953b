"""Measure and undo motion and exposure changes. The entry points are in `pipeline`.

The thresholds in this package are the project's own heuristics, not values from a paper.
`tests/stack/alignment` and `benchmarks/robustness.py` hold the scenes that they must handle.
"""
