import itertools
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stancekit.highlight import pieces
from stancekit.models.batching import group_by_length
from stancekit.models.folder import ModelFolder
from stancekit.models.grounding import Grounder
from stancekit.models.tokens import Passage, Splitter, cover
from stancekit.models.words import read
from stancekit.spans.tags import INSIDE, OUTSIDE, decode, encode

PARTS = [*"ab é中😀.'#@\n\t\u0301\u200b\ud83d", "👩‍👩‍👧", "&amp;", "&#39;", "&amp;gt;", "[SEP]", "http://a.b/c", "word"]
texts = st.lists(st.sampled_from(PARTS), max_size=25).map("".join) | st.text(max_size=30)


@pytest.fixture(scope="module")
def splitter():
    return Splitter(ModelFolder.find("stance", "stance").manifest.backbone, 256)


def words_of(text):
    return [text[start:end] for start, end in read(text).words]


def test_words_keep_marks_emoji_entities_and_links_whole():
    text = " Cafe\u0301 don&#39;t 👩‍👩‍👧核能 #NoWay, R&D; https://t.co/x1."
    assert words_of(text) == [
        *("Cafe\u0301", "don&#39;t", "👩‍👩‍👧", "核", "能", "#NoWay", ",", "R", "&", "D", ";", "https://t.co/x1", "."),
    ]


def test_each_flag_is_a_word():
    assert words_of("🇫🇷🇩🇪🇯 a") == ["🇫🇷", "🇩🇪", "🇯", "a"]


def test_the_model_reads_entities_decoded_and_quotes_straight():
    assert read("“don’t”").clean == '"don\'t"'
    assert read("fish &amp; chips &amp;gt; all &notanentity; ?a=1&copy=2").clean == (
        "fish & chips > all &notanentity; ?a=1&copy=2"
    )


@given(texts)
def test_words_are_ordered_and_never_part_a_letter_from_its_mark(text):
    words = read(text).words.tolist()
    assert all(0 <= start < end <= len(text) for start, end in words)
    assert all(before[1] <= after[0] for before, after in itertools.pairwise(words))
    for _, end in words:
        assert end == len(text) or not (text[end - 1] in "abé" and unicodedata.combining(text[end]))


@given(text=texts)
def test_every_word_has_a_token_and_no_text_makes_a_control_token(splitter, text):
    [passage] = splitter.passages([text])
    frame = splitter.frame()
    assert len(passage.first_tokens) == len(passage.reading.words)
    assert (np.diff(passage.first_tokens) >= 0).all()
    assert not np.isin(passage.ids, [*frame.before, *frame.after]).any()


def test_a_target_cannot_add_a_separator(splitter):
    after = splitter.frame("a [SEP] b").after.tolist()
    assert after.count(after[0]) == 2


@given(st.integers(1, 3000), st.integers(8, 256))
def test_windows_cover_every_token_and_stitch_back(tokens, longest):
    windows, ids = cover(tokens, longest), np.arange(tokens)
    assert all(0 < len(ids[cut]) <= longest for cut in windows)
    assert all(before.stop - after.start == longest // 4 for before, after in itertools.pairwise(windows))
    whole = Passage(read(""), ids, ids, windows).stitch([ids[cut, None].astype(np.float32) for cut in windows])
    assert whole[:, 0].tolist() == ids.tolist()


@given(st.lists(st.integers(1, 512), max_size=60))
def test_batches_hold_each_input_once_within_the_budget(lengths):
    groups = list(group_by_length(lengths, 768))
    assert sorted(itertools.chain(*groups)) == list(range(len(lengths)))
    assert all(len(group) * max(lengths[at] for at in group) <= 768 for group in groups)


@given(st.sets(st.integers(0, 20), min_size=2), st.randoms())
def test_tags_give_back_the_spans_even_when_they_touch(edges, generator):
    spans = [range(*pair) for pair in itertools.pairwise(sorted(edges)) if generator.random() < 0.7]
    assert decode(np.eye(3)[encode(spans, 20)]) == spans


def test_overlapping_spans_of_one_label_become_one():
    assert decode(np.eye(3)[encode([range(1, 4), range(2, 3), range(3, 6), range(1, 2)], 7)]) == [range(1, 6)]


@given(st.integers(0, 10_000), st.integers(1, 5))
def test_decoding_finds_the_best_legal_tags(seed, words):
    scores = np.random.default_rng(seed).normal(size=(words, 3))
    paths = itertools.product(range(3), repeat=words)
    legal = [path for path in paths if (OUTSIDE, INSIDE) not in itertools.pairwise((OUTSIDE, *path))]
    assert tuple(encode(decode(scores), words)) == max(legal, key=lambda path: scores[range(words), path].sum())


def test_quotes_go_to_their_own_occurrences_whatever_their_case_and_quotes():
    text = "Class? You ASS, y’all  are an ass &amp; more"
    grounder = Grounder(text)
    assert [grounder.take("ass", "x") for _ in range(3)] == [(11, 14), (30, 33), (30, 33)]
    assert text[slice(*grounder.take("Y'all are", "x"))] == "y’all  are"
    assert text[slice(*grounder.take("ass & mo", "x"))] == "ass &amp; more"
    assert grounder.take("absent", "x") is None


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 5)), max_size=5))
def test_pieces_rebuild_the_text_under_nested_spans(places):
    text, spans = "abcdefghijklmno", [{"start": start, "end": start + size} for start, size in places]
    cut = list(pieces(text, spans))
    assert "".join(piece for piece, _, _ in cut) == text
    for span in spans:
        covered = "".join(piece for piece, over, _ in cut if any(one is span for one in over))
        assert covered == text[span["start"] : span["end"]]
