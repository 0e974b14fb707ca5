"""The report: every finding in some labelled files, as tables and as one HTML file."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from stancekit.analysis.cards import Card, Examples
from stancekit.analysis.matching import Audited, Candidates, Match, digests_of
from stancekit.analysis.methods import methods_paragraph
from stancekit.analysis.population import Files, Paths, Population, Question
from stancekit.analysis.quality import AGREEMENT_COLUMNS, CONFUSION_COLUMNS, Quality
from stancekit.analysis.scope import Scope
from stancekit.analysis.shares import SHARE_COLUMNS, Breakdown, Difference
from stancekit.analysis.tables import DataTable
from stancekit.analysis.terms import Term, Terms, term_lines
from stancekit.corpus.audits import AuditFile
from stancekit.corpus.writing import publish
from stancekit.errors import InputError
from stancekit.store import Workspace


@dataclass(frozen=True)
class Finding:
    """All that a report has on one target or task. `breakdowns` goes by the names of a population's divisions."""

    question: Question
    breakdowns: dict[str, Breakdown]
    terms: dict[str, list[Term]]
    audited: Audited | None
    quality: Quality | None


class Report:
    """Findings from saved output. Make one with `read`; no model is loaded."""

    def __init__(
        self,
        population: Population,
        findings: list[Finding],
        examples: Examples,
        audit: AuditFile | None,
        margin: float,
    ) -> None:
        self.population, self.findings, self.audit, self.margin = population, findings, audit, margin
        self._examples = examples

    @classmethod
    def read(
        cls, labelled: Paths, scope: Scope | None = None, *, audit: str | Path | None = None, margin: float = 0.05
    ) -> Self:
        """Count one or more outputs. `audit` corrects the shares, and says how many more labels `margin` needs."""
        if not 0.001 <= margin <= 0.5:
            raise InputError(f"The wanted margin is {100 * margin:g} points. Give one from 0.1 to 50 points.")
        file = None if audit is None else AuditFile(audit)
        files = Files(labelled, scope or Scope())
        terms = {results: Terms(results) for results in files.sets if results.kind == "spans"}
        examples, candidates = Examples(files), Candidates(files, digests_of(file.items.values() if file else ()))
        population = Population(files, [examples, candidates, *terms.values()])
        match = Match(file, population, candidates) if file else None
        findings = []
        for question in population.questions:
            audited = match.of(question) if match else None
            divisions = population.divisions.items()
            findings.append(
                Finding(
                    question,
                    {name: Breakdown.of(population, question, factors, audited) for name, factors in divisions},
                    terms[question.results].commonest(question, population.digests)
                    if question.results in terms
                    else {},
                    audited,
                    Quality.of(question, audited, file) if file and audited and audited.items else None,
                )
            )
        return cls(population, findings, examples, file, margin)

    @cached_property
    def tables(self) -> dict[str, DataTable]:
        """Every table that has rows, by name. docs/report.md lists them."""
        population, findings, tables = self.population, self.findings, {}
        for name in population.divisions:
            names = [*(population.groups if "group" in name else ()), *([str(population.period)] * ("time" in name))]
            lines = (line for finding in findings for line in finding.breakdowns[name].lines(self.margin))
            title = f"Shares by {' and '.join(names)}" if names else "Shares"
            tables[name] = DataTable.of(title, ["question", *names, *SHARE_COLUMNS], lines)
        for name, title in (("group", "Differences between groups"), ("time", "Differences between periods")):
            if (division := f"shares_by_{name}") in population.divisions:
                gaps = (
                    line for one in findings for line in one.breakdowns[division].differences(in_time=name == "time")
                )
                tables[f"differences_by_{name}"] = DataTable.of(title, Difference._fields, gaps)
        agreement = (line for quality in self._qualities for line in quality.agreement_lines())
        tables["agreement"] = DataTable.of("Agreement with the coders", AGREEMENT_COLUMNS, agreement)
        confusion = (line for quality in self._qualities for line in quality.confusion_lines())
        tables["confusion"] = DataTable.of("The coders' labels by the model's", CONFUSION_COLUMNS, confusion)
        terms = [term for finding in findings for some in finding.terms.values() for term in some]
        polarities = list(dict.fromkeys(polarity for term in terms for polarity in term.polarities))
        tables["terms"] = DataTable.of(
            "Commonest spans",
            ["question", "kind", "term", "rows", "distinct_texts", "rows_with_a_result", *polarities],
            (line for one in findings for line in term_lines(one.question, one.terms, polarities)),
        )
        failures = ([one.question.title, *error] for one in findings for error in one.question.commonest_errors)
        tables["failures"] = DataTable.of("Rows without a result", ["question", "error", "rows"], failures)
        return {name: table for name, table in tables.items() if table.rows}

    @cached_property
    def methods(self) -> str:
        """A paragraph for a paper's methods section."""
        return methods_paragraph(self.population, self.audit, self._qualities)

    @cached_property
    def notes(self) -> list[str]:
        """What a reader must know about how the files and the audit were used."""
        notes = list(self.population.files.table.notes)
        if self.audit is None:
            return notes
        if waiting := sum(self.audit.verdict(item) is None for item in self.audit.items):
            notes.append(f"{waiting:,} of the audit's {len(self.audit.items):,} rows have no label yet.")
        audits = [finding.audited for finding in self.findings if finding.audited]
        widened = "They keep the model's labels, and the intervals allow any label for them."
        if trained := sum(int(one.trained.sum()) for one in audits):
            lost = sum(int(one.trained[one.drawn].sum()) for one in audits)
            notes.append(
                f"The model was trained on, or shown, the texts of {trained:,} rows, so the {lost:,} of them in the "
                f"audit correct nothing. {widened}" + (" `stancekit audit --add` draws fresh rows." if lost else "")
            )
        if missed := sum(int(one.missed.sum()) for one in audits):
            notes.append(f"{missed:,} rows had no result when the audit was drawn. {widened} A new audit covers them.")
        if not all(finding.question.results.runs for finding in self.findings):
            notes.append(
                "The run record (.run.json) is not beside the file, so it could not be checked that the model was not "
                "trained on the audited rows."
            )
        return notes

    def examples(self) -> Iterator[Card]:
        """Yield a random choice of rows, with each outcome in turn."""
        groups, time = self.population.groups.values(), self.population.time

        def labels(row: int) -> dict[str, str]:
            group = ", ".join(factor.names[factor.codes[row]] for factor in groups)
            return {"group": group, "when": time.names[time.codes[row]] if time else ""}

        return self._examples.cards(self.population.questions, labels)

    def to_html(self, *, examples: bool = True) -> str:
        """Return the report as one page that fetches nothing. Without `examples`, it holds no whole text."""
        from stancekit.analysis.page import render_report

        return render_report(self, examples=examples)

    def save(self, out: str | Path, *, examples: bool = True) -> None:
        """Write the page."""
        check_page(Path(out))
        _write(Path(out), self.to_html(examples=examples))

    def save_tables(self, folder: str | Path) -> list[Path]:
        """Write each table as NAME.csv, and return the paths."""
        paths = {Path(folder) / f"{name}.csv": table for name, table in self.tables.items()}
        inputs = {source.path.resolve() for source in self.population.files.table.sources}
        if Path(folder).is_file() or inputs & {path.resolve() for path in paths}:
            raise InputError(f"{folder} is a file, or a table would take the place of an input. Name a new folder.")
        for path, table in paths.items():
            _write(path, table.to_csv())
        return list(paths)

    @property
    def _qualities(self) -> list[Quality]:
        return [finding.quality for finding in self.findings if finding.quality]


def check_page(out: Path) -> None:
    """Refuse a name that is not a page's, which also keeps a report from taking the place of any data."""
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise InputError(f"{out} is no name for a page. End it in .html; --tables FOLDER writes the tables as CSV.")


def _write(out: Path, text: str) -> None:
    with Workspace(out) as work:
        (work.path / "draft").write_text(text, encoding="utf-8", newline="")
        publish(work.path / "draft", out)
