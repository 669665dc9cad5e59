"""DataShop, KDD Cup, ASSISTments and Open Game Data."""

import json
from datetime import UTC, datetime

import pytest

from learnstream.schemas.errors import InputError
from tests.formats.samples import read, summary

STEPS = "Anon Student Id|Problem Name|Step Name|First Transaction Time|First Attempt"
TRANSACTIONS = "Anon Student Id|Time|Time Zone|Problem Name|Problem View|Step Name|Outcome"
ASSISTMENTS = "order_id,user_id,problem_id,correct,type,skill_name\n"


@pytest.fixture
def tabs(save):
    return lambda *rows: save("\n".join(rows).replace("|", "\t"))


def outcomes(events):
    return [(event.correct, event.attempt) for event in events]


def test_a_kdd_step_is_one_answer_on_problem_plus_step(tabs):
    path = tabs(
        "Anon Student Id|Problem Name|Step Name|First Transaction Time|Step End Time"
        "|Correct First Attempt|KC(Default)|Opportunity(Default)",
        's|P1|"x=2|2006-10-26 09:52:30.0||1|add~~divide|1~~1',
        "s|P1|b/c||2006-10-26 09:53:00.0|0||",
        "s|P1/b|c||2006-10-26 09:54:00.0|0||",
        "s|P2|held out|||||",
    )
    first, second, third = read(path)
    assert (first.item, first.skills, first.correct) == ('P1/"x=2', ("add", "divide"), True)
    assert (second.skills, second.timestamp.minute) == ((), 53)
    assert second.item != third.item
    assert "(KDD Cup steps). Set aside: rows with no answer and no action (1)" in summary(path)


def test_a_step_that_began_with_a_hint_is_wrong(tabs):
    rows = [f"s|P|a|.|{outcome}|k" for outcome in ("hint", "correct", "incorrect", "study")]
    assert outcomes(read(tabs(f"{STEPS}|KC (Only)", *rows))) == [(False, 1), (True, 1), (False, 1)]


def test_an_outcome_of_unknown_meaning_is_set_aside_by_name(tabs):
    path = tabs(STEPS, "s|P|a|.|PARTLY", "s|P|b|.|OK")
    assert outcomes(read(path)) == [(True, 1)]
    assert "rows with the outcome 'PARTLY' (1)" in summary(path)


def test_several_skill_models_need_a_choice_unless_one_is_default(tabs):
    row = "s|P|a|.|correct|fine|coarse"
    path = tabs(f"{STEPS}|KC (Fine)|KC (Coarse (v2))", row)
    with pytest.raises(InputError, match=r"choose one with --skill-model: Fine, Coarse \(v2\)"):
        read(path)
    with pytest.raises(InputError, match="no skill model 'Other'"):
        read(path, skill_model="Other")
    assert read(path, skill_model="coarse (v2)")[0].skills == ("coarse",)
    assert read(tabs(f"{STEPS}|KC (Fine)|KC (Default)", row))[0].skills == ("coarse",)


def test_datashop_dates_need_their_order_only_if_it_could_matter(tabs):
    rows = [STEPS, "s|P|a|2/1/1996 0:05|correct"]
    assert read(tabs(*rows))[0].timestamp == datetime(1996, 2, 1, 0, 5, tzinfo=UTC)
    with pytest.raises(InputError, match="--date-order"):
        read(tabs(*rows, "s|P|b|3/1/1996 0:05|correct"))


@pytest.mark.parametrize("attempts", [("1", "2", "1"), ("", "1", "1"), None])
def test_a_hint_and_then_a_right_answer_are_one_wrong_first_attempt(tabs, attempts):
    rows = [
        TRANSACTIONS,
        "s|2026-01-31 09:00:00|UTC|P|1|a|HINT",
        "s|2026-01-31 09:00:00|UTC|P|1|a|CORRECT",
        "s|2026-01-31 09:05:00|UTC|P|2|a|CORRECT",
    ]
    if attempts:
        rows = [f"{row}|{n}" for row, n in zip(rows, ("Attempt At Step", *attempts), strict=True)]
    assert outcomes(read(tabs(*rows))) == [(False, 1), (True, 2), (True, 1)]


def test_transactions_keep_their_id_zone_and_repeated_skill_columns(tabs):
    header = f"Transaction Id|{TRANSACTIONS}|Attempt At Step|Action|KC (M)|KC Category (M)|KC (M)"
    answer, view = read(
        tabs(
            header,
            "t1|s|2026-01-31 09:00:00|US/Eastern|P|1|a|INCORRECT|1|Type|add|sums|carry",
            "t2|s|2026-01-31 09:01:00|US/Eastern|P|1||||VIEW_PAGE|||",
        )
    )
    assert (answer.event_id, answer.skills, answer.timestamp.hour) == ("t1", ("add", "carry"), 14)
    assert (view.type, view.action) == ("action", "VIEW_PAGE")


def test_assistments_rows_that_share_an_order_id_are_one_answer(save):
    path = save(
        ASSISTMENTS + "100,7,p2,0,Mastery,Area\n99,7,p1,1,Mastery,\n"
        '100,7,p2,0,Mastery,"Table, graph"\n100,7,p2,0,Mastery,Area\n'
    )
    assert [(event.event_id, event.skills) for event in read(path)] == [
        ("99", ()),
        ("100", ("Area", "Table, graph")),
    ]
    assert "rows that only add a skill to an answer (2)" in summary(path)


def test_exports_that_went_through_pandas_read_the_same(save, tabs):
    assert read(save(ASSISTMENTS + "1.0,7.0,12.0,1.0,M,a\n")) == read(
        save(ASSISTMENTS + "1,7,12,1,M,a\n")
    )
    assert read(tabs(f"{STEPS}|KC (M)|KC (M).1", "s|P|a|.|correct|x|y"))[0].skills == ("x", "y")


def test_assistments_rows_that_disagree_under_one_order_id_are_reported(save):
    assert "Conflict: 1 event" in summary(save(ASSISTMENTS + "1,7,p,0,M,a\n1,7,p,1,M,b\n"))


def test_open_game_data_gives_actions_and_keeps_no_address(tabs):
    data = json.dumps({"level": 3, "moves": 2.5, "remote_addr": "10.0.0.1", "device_id": 12})
    path = tabs(
        "session_id|timestamp|event_name|event_data|event_source|user_id|game_state",
        f"23000213512143301|2026-01-31 09:00:00.5|BEGIN|{data}|GAME||{{}}",
        '23000213512143302|2026-01-31 09:00:01|FAIL|{}|GAME|ann|"{""scene"": ""lab""}"',
        "23000213512143302|2026-01-31 09:00:02|STUCK|{}|GENERATED|ann|None",
    )
    first, second = read(path)
    assert (first.student_id, first.action, first.location) == ("23000213512143301", "BEGIN", "3")
    assert first.values == {"level": 3, "moves": 2.5}
    assert (second.student_id, second.location) == ("ann", "lab")


@pytest.mark.parametrize(
    ("rows", "attempts"),
    [
        (["HINT|2", "INCORRECT|1"], [2, 1]),
        (["INCORRECT|1", "HINT|"], [1, 2]),
        (["HINT|1", "INCORRECT|1", "CORRECT|1"], [1, 2, 3]),
        (["HINT|1", "CORRECT|2", "CORRECT|1"], [1, 2, 1]),
    ],
)
def test_transactions_of_one_second_keep_their_attempts(tabs, rows, attempts):
    rows = [f"s|2026-01-31 09:00:00|UTC|P|1|a|{row}" for row in rows]
    assert [one.attempt for one in read(tabs(f"{TRANSACTIONS}|Attempt At Step", *rows))] == attempts


def test_assistments_rows_with_two_order_ids_are_two_answers(save):
    path = save(ASSISTMENTS + "3,7,p,1,M,Area\n8,7,p,1,M,Mean\n")
    assert [(one.event_id, one.skills) for one in read(path)] == [
        ("3", ("Area",)),
        ("8", ("Mean",)),
    ]
