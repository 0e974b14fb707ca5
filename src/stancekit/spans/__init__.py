"""Tasks, and the methods that mark their spans."""

from stancekit.spans.task import Task

__all__ = ["Task"]
