"""Analyze a stack as a whole from its thumbnails. `pipeline.analyze_stack` is the entry point.

The thresholds in this package are the project's own heuristics, not values from a paper.
`tests/stack/analysis` and `benchmarks/robustness.py` hold the scenes that they must handle.
"""
