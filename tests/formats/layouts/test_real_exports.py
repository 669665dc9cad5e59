"""Files as their sources export them, against readings made independently."""

import pytest

from learnstream.schemas.errors import InputError
from tests.formats.samples import read
from tests.shared_data import SHARED, needs_shared

pytestmark = needs_shared
FOLDER = SHARED / "data" / "formats"


def right(answers):
    return sum(answer.correct for answer in answers)


def students(events):
    return len({event.student_id for event in events})


def test_kdd_cup_steps():
    answers = read(FOLDER / "kdd-cup-steps.txt.gz")
    assert (len(answers), right(answers), students(answers)) == (18_220, 13_602, 11)
    assert len({skill for answer in answers for skill in answer.skills}) == 184
    assert sum(not answer.skills for answer in answers) == 3_519


def test_datashop_steps():
    with pytest.raises(InputError, match="--skill-model"):
        read(FOLDER / "datashop-steps.txt.gz")
    answers = read(FOLDER / "datashop-steps.txt.gz", skill_model="Original")
    assert (len(answers), right(answers)) == (230, 142)


def test_datashop_transactions():
    answers = read(FOLDER / "datashop-transactions.txt.gz", skill_model="Original")
    firsts = [answer for answer in answers if answer.attempt == 1]
    assert (len({answer.event_id for answer in answers}), len(firsts)) == (492, 351)
    assert right(firsts) == 226


def test_forget_se():
    columns = ["student_id=user_id", "item=qid", "skills=sequence_id", "order=log_id"]
    with pytest.raises(InputError, match="--pass-mark"):
        read(FOLDER / "forget-se.csv", column=columns)
    strict, lenient = (
        read(FOLDER / "forget-se.csv", column=columns, pass_mark=mark) for mark in (1, 0.01)
    )
    assert (len(strict), right(lenient) - right(strict)) == (10_873, 729)


def test_open_game_data():
    actions = read(FOLDER / "open-game-data-waves.tsv.gz")
    assert (len({action.event_id for action in actions}), students(actions)) == (10_000, 49)
    assert {action.type for action in actions} == {"action"}


def test_xapi_score_changes_are_not_wrong_answers():
    assert [event.type for event in read(FOLDER / "xapi-quiz-game.json")] == ["action"] * 176


def test_caliper_fixtures():
    events = read(*sorted((FOLDER / "caliper").iterdir()))
    [answer] = [event for event in events if event.type == "response"]
    assert (len(events), students(events), answer.correct) == (11, 1, True)
