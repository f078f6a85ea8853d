"""Processes that `benchmarks.side_by_side` times. Each may have a Python environment of its own."""
