"""Tables in and out, labelled files and benchmarks, and runs over whole files."""

from stancekit.corpus.files import label_file
from stancekit.corpus.notes import read_target_notes
from stancekit.corpus.reading import read_table
from stancekit.corpus.run import Summary
from stancekit.corpus.span_labels import read_span_labels
from stancekit.corpus.stance_labels import read_stance_labels
from stancekit.examples import Labelled, SpanExample, StanceExample

__all__ = [
    "Labelled",
    "SpanExample",
    "StanceExample",
    "Summary",
    "label_file",
    "read_span_labels",
    "read_stance_labels",
    "read_table",
    "read_target_notes",
]
