"""A simulated machine shop, for the demo, tests and benchmarks."""
