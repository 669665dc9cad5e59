from datetime import UTC, datetime

import pytest

from learnstream.schemas.errors import InputError
from tests.formats.samples import read, summary

MOMENT = datetime(2026, 1, 31, 14, 30, tzinfo=UTC)


@pytest.fixture
def dated(save):
    def table(*texts):
        rows = "".join(f's,a{number},"{text}"\n' for number, text in enumerate(texts))
        return save("student_id,action,timestamp\n" + rows)

    return table


@pytest.mark.parametrize(
    "text",
    [
        "2026-01-31T14:30:00Z",
        "2026-01-31t14:30:00z",
        "2026-01-31 15:30:00+01:00",
        "2026-01-31 15:30:00 +0100",
        "2026-01-31 14:30:00 UTC",
        "2026-01-31 09:30:00 EST",
        "2026-01-31 14:30:00.0",
        "2026-01-31 2:30 PM",
        "2026/01/31 14:30",
        "31/01/2026 14:30:00",
        "1/31/26 2:30 PM",
        "1/31/2026, 2:30:00\u202fPM",
        "31.01.2026 14.30",
        "31-Jan-2026 14:30",
        "31-Jan-26 14:30",
        "January 31, 2026 2:30 pm",
        "Sat Jan 31 2026 15:30:00 GMT+0100 (Central European Standard Time)",
        "20260131T143000Z",
        "20260131143000",
        "1769869800",
        "1769869800000",
        "1769869800000000000",
        "46053.6041666667",
        "46053,6041666667",
    ],
)
def test_the_usual_spellings_give_one_moment(dated, text):
    assert read(dated(text))[0].timestamp == MOMENT


def test_a_later_row_settles_whether_the_day_comes_first(dated):
    assert read(dated("01/02/2026", "13/02/2026"))[0].timestamp.month == 2
    assert read(dated("01/02/2026", "02/13/2026"))[0].timestamp.month == 1


def test_dates_that_stay_ambiguous_name_the_flag(dated):
    path = dated("01/02/2026 09:00", "03/02/2026 09:00")
    with pytest.raises(InputError, match=r"row 2: .*01/02/2026.*--date-order day-first"):
        read(path)
    assert read(path, date_order="day-first")[0].timestamp.month == 2
    assert read(path, date_order="month-first")[0].timestamp.month == 1


@pytest.mark.parametrize(
    "texts", [["26-01-31"], ["26/01/31", "26/02/01"], ["26.01.31", "26.02.01"]]
)
def test_a_short_year_that_may_come_first_names_the_flag(dated, texts):
    with pytest.raises(InputError, match="--date-order year-first"):
        read(dated(*texts))
    assert read(dated(*texts), date_order="year-first")[0].timestamp.date() == MOMENT.date()


def test_a_short_year_at_the_end_needs_no_flag(dated):
    assert read(dated("31/01/26", "01/02/26"))[0].timestamp.date() == MOMENT.date()


def test_a_column_that_mixes_both_orders_is_refused(dated):
    with pytest.raises(InputError, match=r"row 3: '01/31/2026' is not a day-first date"):
        read(dated("31/01/2026", "01/31/2026"))


def test_the_time_zone_applies_only_where_none_is_written(dated):
    events = read(dated("2026-01-31 15:30", "2026-01-31T14:30Z"), time_zone="Europe/Paris")
    assert [event.timestamp for event in events] == [MOMENT, MOMENT]


def test_numbers_that_are_no_dates_give_only_the_order(dated):
    path = dated("100", "9", "50000")
    assert [(event.action, event.timestamp) for event in read(path)] == [
        ("a1", None),
        ("a0", None),
        ("a2", None),
    ]
    assert "gave only the order" in summary(path)


@pytest.mark.parametrize(
    "text", ["14:30", "Jan 31", "March 2026", "2026-02-30", "soon", "0", "2026-01-31 14:30 IST"]
)
def test_what_is_not_a_whole_date_is_refused(dated, text):
    with pytest.raises(InputError, match="row 3: "):
        read(dated("2026-01-31", text))
