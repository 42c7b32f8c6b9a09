"""Times this library beside its PyTorch peers. Run it as `python -m benchmarks.speed`."""
