import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stancekit import InputError
from stancekit.analysis.cells import Dates, Weights
from stancekit.corpus.table import Column


def periods(cells, period="day", order=None):
    dates = Dates(Column(("when",)))
    dates.add(cells)
    factor, _ = dates.factor(period, order)
    return [factor.names[code] for code in factor.codes]


def weights(cells):
    reader = Weights()
    reader.add(cells)
    return reader.values(Column(("w",))).tolist()


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-31", " 2026-3-31 ", "2026/03/31", "2026.03.31 14:00", "20260331", "20260331140000", "2026年3月31日"),
        *("2026-03-31T23:59:59.123Z", "2026-04-01T01:30:00+02:00", "2026-03-30 20:00:00 -0500", "2026-03-31 14:00 UTC"),
        *("Tue Mar 31 14:00:00 +0000 2026", "Tue, 31 Mar 2026 14:00:00 GMT", "Mon Mar 30 22:19:45 PDT 2026"),
        *("Wed Apr 01 2026 00:30:00 GMT+0200 (Central European Summer Time)", "2:05 PM · Mar 31, 2026"),
        *("March 31st, 2026", "31 MARCH 2026", "31-Mar-26", "31. März 2026", "31 de marzo de 2026", "31MAR2026"),
        *("Tuesday, March 31, 2026 at 11:59 pm", "3/31/2026 12:00:00 AM", "31/03/2026", "31.3.26", "3/31/26"),
        *(1774965600, 1774965600.5, "1774965600000", "1774965600000000", 46112, "46112,58"),
        *(datetime.date(2026, 3, 31), datetime.datetime(2026, 3, 31, 23)),
    ],
)
def test_a_day_as_people_and_platforms_spell_it(cell):
    assert periods([cell]) == ["2026-03-31"]


@given(
    st.lists(st.dates(datetime.date(1975, 1, 1), datetime.date(2060, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%m-%d-%Y", "%Y/%m/%d", "%b %d, %Y", "%d %B %y"]),
)
def test_a_column_is_read_right_or_refused_as_ambiguous(days, form):
    cells = [day.strftime(form) for day in days]
    if (
        form[:2] in ("%d", "%m")
        and "%m" in form
        and max(d.day for d in days) <= 12
        and any(d.day != d.month for d in days)
    ):
        with pytest.raises(InputError, match="--date-order dmy or mdy"):
            periods(cells)
    else:
        assert periods(cells) == [str(day) for day in days]


@given(st.text("0123456789-/.:+ TZapmMar", max_size=30))
def test_any_cell_is_a_date_or_gets_a_message(cell):
    try:
        assert len(periods([cell], None)) == 1
    except InputError as error:
        assert "'when'" in str(error)  # noqa: PT017


def test_one_row_or_an_option_settles_the_order():
    assert periods(["01/02/2026", "13/02/2026"]) == ["2026-02-01", "2026-02-13"]
    assert periods(["01/02/2026"], order="mdy") == ["2026-01-02"]
    assert periods(["26-03-01", "26-03-30"], order="ymd") == ["2026-03-01", "2026-03-30"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2026"], "'01/02/2026' could be 1 February 2026 or 2 January 2026"),
        (["26-03-01", "26-03-30"], "dmy or ymd"),
        (["13/02/2026", "02/13/2026"], "'02/13/2026' and '13/02/2026' fit no one order"),
        (["2026-01-01", "yesterday"], "Row 2 has 'yesterday'"),
        (["2026-02-30"], "cannot be read as a date"),
        (["1580000000000000000"], "cannot be read as a date"),
        (["March 2026"], "has no day"),
    ],
)
def test_unclear_dates_are_refused_with_the_cause(cells, message):
    with pytest.raises(InputError, match=message):
        periods(cells)


def test_weeks_go_by_their_monday_and_missing_dates_stand_apart():
    cells = ["2026-01-01", "2026-01-04", "2026-01-05", "", None, "NA"]
    assert periods(cells, "week") == ["2025-12-29", "2025-12-29", "2026-01-05", *["(no date)"] * 3]
    assert periods(["2026-03", "April 2026"], None) == ["2026-03", "2026-04"]


def test_weights_in_any_one_notation():
    assert weights(["1,5", "1.200,25", "3"]) == weights(["1.5", "1,200.25", 3]) == [1.5, 1200.25, 3]
    assert weights(["1.234", "0.875"]) == [1.234, 0.875]
    for cells, message in (
        (["2", "1,234"], "Row 2 .* could be 1234 or 1.234"),
        (["1", ""], "Row 2"),
        ([-1], "no weight"),
    ):
        with pytest.raises(InputError, match=message):
            weights(cells)
