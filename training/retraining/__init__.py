"""Keeping a model right: gathering cases, a challenger, and the verdict on it."""
