"""Scoring any method against gold labels, comparing runs, sorting mistakes, and learning curves."""

from stancekit.evaluation.comparison import compare
from stancekit.evaluation.curve import Curve, learning_curve
from stancekit.evaluation.mistakes import chart_mistakes, sort_mistakes
from stancekit.evaluation.outcome import Evaluation
from stancekit.evaluation.spans import evaluate_spans
from stancekit.evaluation.stance import evaluate_stance

__all__ = [
    "Curve",
    "Evaluation",
    "chart_mistakes",
    "compare",
    "evaluate_spans",
    "evaluate_stance",
    "learning_curve",
    "sort_mistakes",
]
