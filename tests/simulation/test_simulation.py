from collections import Counter
from statistics import mean

import pytest

from learnstream.simulation import ITEMS, SKILLS, SimulatedStudent, simulate_class


@pytest.fixture(scope="module")
def simulated():
    return simulate_class(48, seed=1)


def test_the_game_has_the_papers_shape(simulated):
    actions = [event for event in simulated.events if event.type == "action"]
    kinds = Counter(event.type for event in simulated.events)
    assert len({event.action for event in actions}) == 8
    assert 90 <= len({event.target for event in actions}) <= 110
    assert len({event.location for event in actions}) == 24
    assert len(simulated.sheet.items) == 17
    assert kinds["profile"] == 48
    assert kinds["action"] / kinds["response"] == pytest.approx(4, abs=0.3)


def test_a_seed_fixes_the_class():
    first, again, other = (simulate_class(3, seed, steps=30) for seed in (5, 5, 6))
    assert (first.events, first.sheet) == (again.events, again.sheet)
    assert first.events != other.events


def test_play_is_in_time_order_and_every_id_is_new(simulated):
    times = [event.timestamp for event in simulated.events if event.type != "profile"]
    assert times == sorted(times)
    assert len({event.event_id for event in simulated.events}) == len(simulated.events)


def test_play_raises_the_test_score_only_of_students_who_learn(simulated):
    def gain(student):
        survey = student.profile().values
        before = sum(mark for name, mark in survey.items() if name.startswith("pretest"))
        return simulated.sheet.results[student.student_id].total - before

    assert mean(gain(student) for student in simulated.students if student.learns) > 5
    assert abs(mean(gain(student) for student in simulated.students if not student.learns)) < 2


def test_a_student_answers_the_item_that_is_asked():
    skill = SKILLS[2]
    answer = SimulatedStudent("sim").answer(skill, ITEMS[skill][3])
    assert (answer.item, answer.skills) == (ITEMS[skill][3], (skill,))


def test_free_play_leaves_stopped_skills_alone():
    student = SimulatedStudent("sim")
    events = [student.step(stopped=SKILLS[1:]) for _ in range(200)]
    assert {event.skills for event in events if event.type == "response"} == {SKILLS[:1]}
    assert {student.step(stopped=SKILLS).type for _ in range(50)} == {"action"}
