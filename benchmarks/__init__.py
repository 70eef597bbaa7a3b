"""Long measurements, each beside its peer. `python -m benchmarks` runs them."""
