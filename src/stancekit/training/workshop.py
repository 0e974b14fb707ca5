"""What all training shares: its usable rows, its dev split and its work folder."""

import hashlib
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stancekit.errors import InputError
from stancekit.examples import Example, text_digest, text_key
from stancekit.models.folder import TRAINED_ON
from stancekit.screening import text_problem
from stancekit.store import Workspace
from stancekit.training.settings import Monitor, TrainingSettings

FEWEST_TEXTS = 10


def usable(
    examples: Sequence[Example], monitor: Monitor, other_problem: Callable[[Example], str | None] = lambda _: None
) -> list[Example]:
    """Return the examples that a model could be asked about, and say why the others are left out."""
    problems = [text_problem(example.text, english_only=False) or other_problem(example) for example in examples]
    for problem, count in Counter(filter(None, problems)).most_common(5):
        monitor.say(f"Left out {count:,} of {len(examples):,} rows. {problem}")
    return [example for example, problem in zip(examples, problems, strict=True) if problem is None]


def split_dev(
    examples: Sequence[Example], dev: Sequence[Example] | None, settings: TrainingSettings
) -> tuple[list[Example], list[Example]]:
    """Return training and dev examples with no text on both sides. Without `dev`, a share of the texts is drawn."""
    if dev is None:
        texts = sorted({text_key(example.text) for example in examples})
        held = set(random.Random(settings.seed).sample(texts, round(len(texts) * settings.dev_share)))
        dev = [example for example in examples if text_key(example.text) in held]
    held = {text_key(example.text) for example in dev}
    train = [example for example in examples if text_key(example.text) not in held]
    count = len({text_key(example.text) for example in train})
    if count < FEWEST_TEXTS or not dev:
        raise InputError(
            f"There are {count} different texts to train on and {len(held)} to score on; training needs "
            f"{FEWEST_TEXTS} and 1. Label more rows."
        )
    return train, list(dev)


def check_destination(out: Path) -> None:
    """Refuse to write a model over anything."""
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} already exists. Name a new folder, or remove it first.")


@contextmanager
def work_folder(
    out: Path, job: object, examples: Sequence[Example], inherited: Iterable[str] = ()
) -> Iterator[tuple[Path, Path]]:
    """Yield a checkpoint's path and a draft folder, which becomes `out` on success.

    The checkpoint is named after `job`, so only a run with the same data and settings resumes from it. The
    folder lists the digests of `examples` and the `inherited` ones, so that an audit can tell which rows it has seen.
    """
    check_destination(out)
    with Workspace(out.resolve()) as work:
        draft = work.path / "model"
        draft.mkdir(exist_ok=True)
        yield work.path / f"{hashlib.sha256(ascii(job).encode()).hexdigest()[:16]}.pt", draft
        digests = {text_digest(example.text) for example in examples}.union(inherited)
        (draft / TRAINED_ON).write_text("".join(f"{digest}\n" for digest in sorted(digests)), encoding="ascii")
        if out.exists():
            out.rmdir()
        draft.rename(out)
