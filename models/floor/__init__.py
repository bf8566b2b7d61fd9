"""The floor as it is learned from a log, its simulation, and an order's walk through it."""
