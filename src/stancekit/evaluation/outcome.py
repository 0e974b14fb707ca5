"""What an evaluation gives back, and saving it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from stancekit.corpus.formats.values import as_json
from stancekit.corpus.table import Row
from stancekit.metrics.intervals import RESAMPLES, Estimate, Measure

FORMAT = 1
MISTAKES = "Mistakes by kind (model-labelled)"
COMPARISON = "This run minus the other"


@dataclass(frozen=True)
class Evaluation:
    """Scores from 0 to 1 with their 95% intervals. Each of `tables` maps a row's name to its cells by column.

    For a comparison, `scorer` takes the `results` of two runs, one after the other, and scores them on the gold.
    """

    signature: str
    scores: Mapping[str, Estimate]
    failed: int
    predictions: Sequence[Row] = field(repr=False)
    tables: Mapping[str, Mapping[str, Mapping[str, float]]] = field(default_factory=dict)
    baselines: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    rules: Sequence[str] = ()
    results: Sequence[Any] = field(default=(), repr=False)
    scorer: Callable[[Sequence[Any]], Measure] | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return all but the predictions."""
        return {
            "format": FORMAT,
            "signature": self.signature,
            "rows": len(self.predictions),
            "failed": self.failed,
            "scores": {name: estimate._asdict() for name, estimate in self.scores.items()},
            "baselines": self.baselines,
            "tables": self.tables,
            "rules": list(self.rules),
        }

    def save(self, folder: str | Path) -> None:
        """Write `scores.json` and `predictions.jsonl`."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, "scores.json").write_text(json.dumps(self.to_dict(), indent=1) + "\n", encoding="utf-8")
        lines = "".join(as_json(row) + "\n" for row in self.predictions)
        Path(folder, "predictions.jsonl").write_text(lines, encoding="utf-8", errors="backslashreplace")


def sign(data: str, rows: int, method: Mapping[str, Any], **rules: str) -> str:
    """Return one line that names everything a score depends on."""
    keys = ("method", "model", "fingerprint", "llm", "prompts", "shots", "examples", "below", "precision", "threshold")
    method = {**method.get("first", {}), **method.get("second", {}), **method}
    named = {key: method[key] for key in keys if key in method}
    parts = {
        "data": data,
        "rows": rows,
        **named,
        **rules,
        "failed": "wrong",
        "interval": f"bootstrap-{RESAMPLES}-by-text",
    }
    return "|".join(f"{key}:{value}" for key, value in (parts | {"stancekit": version("stancekit")}).items())
