"""Ties, time zones, and the night when the clocks go back."""

import json

import pytest

from learnstream.formats.live import parse_json
from learnstream.schemas.errors import InputError
from tests.formats.samples import read, statement

HEADER = "student_id,action,timestamp\n"
LONDON = {"time_zone": "Europe/London"}


def actions(events):
    return "".join(event.action for event in events)


def night(save, *times, step=1):
    rows = [f"s,{name},2027-10-31 {time}\n" for name, time in zip("abcdef", times, strict=False)]
    return save(HEADER + "".join(rows[::step]))


def test_a_table_that_runs_newest_first_has_its_ties_backwards_too(save):
    rows = ["s,d,09:02", "s,c,09:01", "s,b,09:01", "s,a,09:00", "t,y,09:30", "t,x,09:30"]
    path = save(HEADER + "\n".join(rows).replace(",09", ",2026-01-31 09"))
    assert actions(read(path)) == "abcdxy"


@pytest.mark.parametrize("stored", [True, False])
def test_statements_that_run_newest_first_read_alike_live_and_from_a_file(save, stored):
    statements = [
        statement(n, f"v{n}", timestamp=f"2026-01-31T09:0{0 if stored else n // 3}:00Z")
        | ({"stored": f"2026-01-31T10:00:0{n}Z"} if stored else {})
        for n in (4, 3, 2, 1)
    ]
    assert (
        actions(read(save(json.dumps(statements)))) == actions(parse_json(statements)) == "v1v2v3v4"
    )


def test_a_hint_that_ties_in_a_table_that_runs_newest_first_is_refused(save):
    rows = "s,q,1,2026-01-31 09:05\ns,p,1,2026-01-31 09:00\ns,p,hint,2026-01-31 09:00\n"
    with pytest.raises(InputError, match="oldest first"):
        read(save("student_id,item,correct,timestamp\n" + rows))


@pytest.mark.parametrize("step", [1, -1])
def test_the_order_of_the_rows_settles_the_repeated_hour(save, step):
    path = night(save, "00:50", "01:35", "01:50", "01:10", "01:40", "02:05", step=step)
    events = read(path, **LONDON)
    assert actions(events) == "abcdef"
    assert [event.timestamp.hour for event in events] == [23, 0, 0, 1, 1, 2]


def test_a_repeated_hour_that_the_rows_leave_open_is_asked_about(save):
    path = night(save, "01:50", "01:30", "01:40", "01:10")
    with pytest.raises(InputError, match=r"row 5: .* --repeated-hour first"):
        read(path, **LONDON)
    assert {one.timestamp.hour for one in read(path, repeated_hour="second", **LONDON)} == {1}


@pytest.mark.parametrize(("zone", "hour"), [("CST", 15), ("UTC+2", 7), ("-03:00", 12), ("", 9)])
def test_datashop_zones_are_read(save, zone, hour):
    header = "Anon Student Id\tTime\tTime Zone\tProblem Name\tOutcome\n"
    [answer] = read(save(f"{header}s\t2026-12-01 09:00:00\t{zone}\tP\tCORRECT\n"))
    assert answer.timestamp.hour == hour


def test_an_unclear_zone_is_never_taken_for_utc(save):
    column = (
        "Anon Student Id\tTime\tTime Zone\tProblem Name\tOutcome\ns\t2026-12-01 09:00\tIST\tP\tOK\n"
    )
    for path in (save(column), save(HEADER + "s,a,2026-12-01 09:00 IST\n")):
        with pytest.raises(InputError, match=r"row 2: the time zone 'IST' .* --time-zone"):
            read(path)
        assert read(path, time_zone="Asia/Jerusalem")[0].timestamp.hour == 7


@pytest.mark.parametrize("ending", ["", "Z", "+01:00", ".25"])
def test_a_long_table_reads_as_its_rows_do_alone(save, ending):
    rows = [f"s,a,2026-01-31 {n // 60:02}:{n % 60:02}:07{ending}\n" for n in range(1200)]
    events = read(save(HEADER + "".join(rows)))
    assert [events[n] for n in (700, 1199)] == [
        read(save(HEADER + rows[n]))[0] for n in (700, 1199)
    ]


def test_a_late_bad_row_is_numbered_past_empty_rows_and_cells_of_several_lines(save):
    rows = "s,a,2026-01-31 09:00\n" * 600 + 's,"two\nlines",\n\n' + "s,a,1960-01-31 09:00\n"
    with pytest.raises(InputError, match="row 605: timestamp: the year"):
        read(save(HEADER + rows))


def test_two_sittings_that_merely_stand_latest_first_keep_their_own_order(save):
    rows = "t,c,{0}10:00\nt,d,{0}10:00\ns,a,{0}09:00\ns,b,{0}09:00\n".format("2026-01-31 ")
    assert actions(read(save(HEADER + rows))) == "abcd"
