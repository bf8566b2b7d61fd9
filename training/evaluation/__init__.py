"""Comparing presets, samplers and baselines on one log."""

from floorcast.training.evaluation.comparison import evaluate
from floorcast.training.evaluation.report import html_report
from floorcast.training.evaluation.results import Evaluation, Result

__all__ = ["Evaluation", "Result", "evaluate", "html_report"]
