"""`stancekit report` and `stancekit audit`."""

import argparse
import shlex
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stancekit.cli import options
from stancekit.cli.serve import add_address, open_page
from stancekit.cli.terminal import console, grid, say
from stancekit.corpus.audits import SUFFIX
from stancekit.errors import InputError

if TYPE_CHECKING:
    from stancekit.analysis import Audit, DataTable, Scope

_MOST_LINES = 40


def add_commands(commands: Any) -> None:
    """Add the two commands."""
    report = options.add_command(commands, "report", "Turn labelled files into shares, charts and examples.")
    report.add_argument("-o", "--output", type=Path, default=Path("report.html"), metavar="OUT", help="(report.html)")
    report.add_argument("--audit", type=Path, metavar="FILE", help="correct the shares with this audit's labels")
    report.add_argument("--cluster", metavar="C", help="cluster the intervals by this column: an author or a thread")
    report.add_argument("--margin", type=float, default=5, metavar="POINTS", help="the margin that you want (5)")
    report.add_argument("--tables", type=Path, metavar="FOLDER", help="also write each table here, as CSV")
    report.add_argument("--no-examples", action="store_true", help="leave the example texts out")
    report.set_defaults(run=_report)
    audit = options.add_command(
        commands, "audit", "Label a random sample blind, so that a report can correct its shares."
    )
    audit.add_argument("-n", type=int, help="how many rows a new audit draws (200)")
    audit.add_argument(
        "-o", "--audit", type=Path, metavar="FILE", help=f"the audit to start or resume (LABELLED{SUFFIX})"
    )
    audit.add_argument("--add", type=int, metavar="N", help="draw this many more rows")
    audit.add_argument("--seed", type=int, default=0, help="for the draw (0)")
    audit.add_argument("--coder", metavar="NAME", help="who is labelling, in the page or in an imported sheet")
    sheet = audit.add_mutually_exclusive_group()
    sheet.add_argument("--export", type=Path, metavar="SHEET", help="write the sample for coders, and open no page")
    sheet.add_argument(
        "--import", dest="sheets", nargs="+", action="extend", metavar="SHEET", help="read filled sheets"
    )
    audit.add_argument("--unlabelled", action="store_true", help="export only the rows that no one has labelled")
    add_address(audit, 0)
    audit.set_defaults(run=_audit, cluster=None)
    for parser in (report, audit):
        parser.add_argument("files", nargs="+", metavar="LABELLED", help="output of `stance` or `spans`")
        group = parser.add_argument_group("what to count")
        group.add_argument("--by", nargs="+", action="extend", default=[], metavar="C", help="columns to group by")
        group.add_argument("--time", metavar="C", help="the column of dates")
        group.add_argument("--period", choices=("day", "week", "month"), help="default: to suit the dates")
        group.add_argument("--date-order", choices=("dmy", "mdy", "ymd"), help="for dates such as 01/02/2026")
        group.add_argument("--unit", choices=("posts", "texts", "authors"), default="posts", help="what counts once")
        group.add_argument("--author", metavar="C", help="the authors' column, for --unit authors")
        group.add_argument("--weight", metavar="C", help="the column of weights")
        group.add_argument("--only", nargs="+", action="extend", default=[], metavar="T", help="some targets or tasks")
        options.add_reading(parser)


def _scope(arguments: argparse.Namespace) -> "Scope":
    from stancekit.analysis import Scope

    return Scope(**{field.name: getattr(arguments, field.name) for field in fields(Scope)})


def _usual_audit(files: list[str]) -> Path:
    return Path(Path(files[0]).resolve().as_posix().translate(dict.fromkeys(map(ord, "*?"), "_")) + SUFFIX)


def _report(arguments: argparse.Namespace) -> int:
    from stancekit.analysis.report import Report, check_page

    check_page(arguments.output)
    report = Report.read(arguments.files, _scope(arguments), audit=arguments.audit, margin=arguments.margin / 100)
    if arguments.tables:
        say(f"Wrote {len(report.save_tables(arguments.tables))} tables to {arguments.tables}.")
    report.save(arguments.output, examples=not arguments.no_examples)
    say(*report.notes)
    _show_shares(report.tables["shares"])
    if not arguments.audit:
        usual = _usual_audit(arguments.files)
        step = f"Give --audit {usual.name}" if usual.exists() else "Run `stancekit audit`"
        say(f"These shares are uncorrected. {step} before you publish them.", style="yellow")
    say(f"Wrote {arguments.output}.")
    return 0


def _show_shares(table: "DataTable") -> None:
    def percent(share: float | None) -> str:
        return "-" if share is None else f"{share:.1%}"

    lines = [
        [
            f"{row['question']}: {row['outcome']}",
            percent(row["share"]),
            f"{percent(row['low'])} to {percent(row['high'])}" if row["corrected"] else "uncorrected",
            percent(row["raw_share"]),
        ]
        for row in table.to_dicts()
        if row["denominator"] == table.rows[0][2]
    ]
    _show([f"Of {table.rows[0][2]}", "share", "95% interval", "raw count"], lines)


def _show(headings: list[str], lines: list[list[str]]) -> None:
    console(stderr=True).print(grid(headings, lines[:_MOST_LINES]))
    if len(lines) > _MOST_LINES:
        say(f"and {len(lines) - _MOST_LINES:,} more")


def _audit(arguments: argparse.Namespace) -> int:
    audit = _opened(arguments)
    if arguments.sheets:
        say(*audit.import_sheets(arguments.sheets, coder=arguments.coder))
    else:
        _show_margins(audit.margins())
    if arguments.export:
        rows = audit.export_sheet(arguments.export, unlabelled=arguments.unlabelled)
        say(f"Wrote {rows:,} rows to {arguments.export}. Give each coder a copy, and read them back with --import.")
        return 0
    then = _report_command(arguments.files, audit)
    if not arguments.sheets:
        from stancekit.web import audit_app

        open_page(arguments, lambda guard: audit_app(audit, coder=arguments.coder or "coder", then=then, guard=guard))
    audit.file.refresh()
    done = sum(audit.file.verdict(item) is not None for item in audit.file.items)
    say(f"{done:,} of {len(audit.file.items):,} rows are done. For the corrected shares, run: {then}")
    return 0


def _report_command(files: list[str], audit: "Audit") -> str:
    words = ["stancekit", "report", *files, "--audit", str(audit.file.path)]
    for name, value in audit.file.rounds[0].options.items():
        if name != "only":
            words += [f"--{name.replace('_', '-')}", *([value] if isinstance(value, str) else value)]
    return shlex.join(words)


def _opened(arguments: argparse.Namespace) -> "Audit":
    from stancekit.analysis import Audit
    from stancekit.analysis.sheets import check_sheet

    if arguments.export:
        check_sheet(arguments.export)
    path = arguments.audit or _usual_audit(arguments.files)
    path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    if not path.exists():
        if arguments.sheets or arguments.add is not None:
            raise InputError(f"There is no audit {path}. Name it with --audit, or start one with -n.")
        size = 200 if arguments.n is None else arguments.n
        audit = Audit.draw(arguments.files, path, _scope(arguments), n=size, seed=arguments.seed)
        say(f"Drew {len(audit.file.items):,} rows into {path}.")
        return audit
    audit = Audit.open(arguments.files, path, _scope(arguments))
    first = audit.file.rounds[0]
    if arguments.n is not None and min(arguments.n, sum(one.eligible for one in first.frames)) != len(first.items):
        raise InputError(
            f"{path} was started with {len(first.items):,} rows, not {arguments.n:,}. "
            "Give --add N for more, or --audit with a new name to start afresh."
        )
    if arguments.add is not None:
        say(f"Added {audit.add(arguments.add, seed=arguments.seed):,} rows.")
    say(f"Resuming {path}, which has {len(audit.file.items):,} rows.")
    return audit


def _show_margins(table: "DataTable") -> None:
    lines = [
        [f"{question}: {group}", f"{rows:,}", f"{sampled:,}", "too few" if margin is None else f"±{100 * margin:.1f}"]
        for question, group, rows, sampled, margin in table.rows
    ]
    _show(["group", "rows", "sampled", "margin (points)"], lines)
    say("Margins are for an even split and no help from the model; most come out smaller.")
    if thin := sum(margin is None for *_, margin in table.rows):
        say(f"{thin:,} groups have too few rows to be corrected. Use --add, or fewer groups.", style="yellow")
