"""The methods paragraph: how the labels were made and the shares were reached, ready to paste into a paper."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stancekit.analysis.answers import ResultSet
from stancekit.analysis.estimator import FEWEST_LABELS
from stancekit.analysis.population import Population, Question
from stancekit.analysis.quality import Quality
from stancekit.corpus.audits import AuditFile

_METHODS = {
    "encoder": "a fine-tuned encoder",
    "tagger": "a fine-tuned span tagger",
    "chain": "step-by-step prompting of a language model",
    "chain-brief": "step-by-step prompting of a language model, in one request",
    "direct": "direct prompting of a language model",
    "cot": "chain-of-thought prompting of a language model",
    "logic": "a small model distilled from a language model's rationales (LOGIC)",
}
_DETAILS = {
    "model": "model {}",
    "llm": "language model {}",
    "fingerprint": "fingerprint {:.12}",
    "backbone": "backbone {}",
    "revision": "revision {:.12}",
    "shots": "{} examples in the prompt",
    "threshold": "threshold {}",
}
_ALPHAS = {"alpha, model and coders": "against the coders", "alpha, among coders": "among the coders"}


def describe(method: Mapping[str, Any]) -> str:
    """Put a method's description into words, passing over what it does not know."""
    name = str(method.get("method", "unnamed"))
    if isinstance(method.get("first"), Mapping) and isinstance(method.get("second"), Mapping):
        when = f"its confidence was under {method['below']}" if "below" in method else "it was unsure"
        return f"{describe(method['first'])} and, where {when}, {describe(method['second'])}"
    details = [form.format(str(method[key])) for key, form in _DETAILS.items() if method.get(key) is not None]
    return _METHODS.get(name, f"the method “{name}”") + (f" ({', '.join(details)})" if details else "")


def methods_paragraph(population: Population, audit: AuditFile | None, qualities: Sequence[Quality]) -> str:
    """Return the paragraph."""
    sets = dict.fromkeys(question.results for question in population.questions)
    sentences = [sentence for results in sets for sentence in _labelling(population, results)]
    sentences += _counting(population)
    if audit and any(quality.scores for quality in qualities):
        sentences += _auditing(population, audit, qualities)
    else:
        sentences.append("The shares count the model's labels, and are not corrected for its errors.")
    return " ".join(sentences)


def _labelling(population: Population, results: ResultSet) -> Iterator[str]:
    questions = [question for question in population.questions if question.results is results]
    rows, failed = sum(len(one.rows) for one in questions), sum(one.errors.total() for one in questions)
    what = f"marked {results.task} spans in {rows:,} texts"
    if results.kind == "stance":
        names = _listed(questions)
        what = (
            f"labelled {rows:,} {'texts' if len(questions) == 1 else 'pairs of text and target'} for stance on {names}"
        )
        what += " as favor, against or none (no side taken)"
    what += f", of which {failed:,} got no result and are left out" if failed else ""
    if results.runs:
        ways = dict.fromkeys(
            f"stancekit {run.get('stancekit', '')} with {describe(method)}" for run, method in results.methods
        )
        days = sorted({str(run["finished"])[:10] for run in results.runs if "finished" in run})
        yield f"We {what}, using {', and '.join(ways)}{', on ' if days else ''}{' and '.join(days)}."
    else:
        yield f"We {what} with stancekit; the run record, which names the model, was not beside the file."


def _counting(population: Population) -> Iterator[str]:
    scope = population.scope
    if scope.unit != "posts":
        one = "author" if scope.unit == "authors" else "distinct text (ignoring case, spacing and a retweet mark)"
        yield f"Each {one} counts once in each group, shared equally among its posts."
    if scope.weight:
        yield f"Posts are weighted by “{scope.weight}”."
    if population.period:
        weeks = ", with weeks from Monday" if population.period == "week" else ""
        yield f"Dates are grouped by {population.period}{weeks}, in UTC where they name a time zone."


def _auditing(population: Population, audit: AuditFile, qualities: Sequence[Quality]) -> Iterator[str]:
    labelled, coders = sum(one.labelled for one in qualities), max(one.coders for one in qualities)
    options = audit.rounds[0].options
    strata = [
        *([by] if isinstance(by := options.get("by", []), str) else by),
        *([options["time"]] if "time" in options else []),
    ]
    yield (
        f"{'One coder' if coders == 1 else f'{coders} coders'} labelled {labelled:,} rows without seeing the model's "
        "answers. The rows were drawn at random with known probabilities, stratified by "
        f"{''.join(f'“{name}” and ' for name in strata)}predicted label."
    )
    if coders > 1:
        tied = sum(one.tied for one in qualities)
        yield f"A row takes its majority label, and tied labels share it equally ({tied:,} tied)."
    if skipped := sum(one.skipped for one in qualities):
        yield f"Skipped rows ({skipped:,}) are left out of the estimates, and the intervals allow any label for them."
    cluster, corrected = population.scope.cluster, [one for one in qualities if one.scores]
    which = (
        f" on {_listed([one.question for one in corrected])} only" if len(corrected) < len(population.questions) else ""
    )
    yield (
        f"We corrected the shares{which} by prediction-powered inference, with 95% Clopper-Pearson-type intervals"
        f"{f', clustered by “{cluster}”' if cluster else ''}, and Newcombe's intervals for differences, with no "
        f"adjustment for multiple comparisons. Groups with fewer than {FEWEST_LABELS} "
        f"{'labelled clusters' if cluster else 'labels'} are left uncorrected."
    )
    for quality in corrected[:6]:
        accuracy = quality.scores["accuracy"][0]
        found = {words: quality.scores[name][0].value for name, words in _ALPHAS.items() if name in quality.scores}
        alphas = [f"{value:.2f} {words}" for words, value in found.items() if not math.isnan(value)]
        yield (
            f"On “{quality.question.title}” the model's accuracy was {accuracy.value:.0%} ({accuracy.low:.0%} to "
            f"{accuracy.high:.0%})" + (f", and Krippendorff's alpha was {' and '.join(alphas)}." if alphas else ".")
        )


def _listed(questions: Sequence[Question]) -> str:
    return (
        " and ".join(f"“{one.subject}”" for one in questions) if len(questions) <= 4 else f"{len(questions):,} targets"
    )
