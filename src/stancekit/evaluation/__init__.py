"""Scoring any method against gold labels, and learning curves."""

from stancekit.evaluation.curve import Curve, learning_curve
from stancekit.evaluation.outcome import Evaluation
from stancekit.evaluation.spans import evaluate_spans
from stancekit.evaluation.stance import evaluate_stance

__all__ = ["Curve", "Evaluation", "evaluate_spans", "evaluate_stance", "learning_curve"]
