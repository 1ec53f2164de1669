"""deeplearn beside its peers, on the same work. Run `python -m benchmarks` in a checkout; docs/speed.md explains it."""
