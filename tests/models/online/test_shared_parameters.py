"""Shared parameters: what is learnt, and how it travels."""

import numpy as np
import pytest

from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learner, Learnt
from learnstream.engine.state import StudentState
from learnstream.models.bundle_files import load_bundle, save_bundle
from learnstream.models.online import parameters, retagging
from learnstream.schemas.errors import OperationError
from learnstream.schemas.event_structs import ResponseStruct
from tests.engine.test_stored_formats import FIXTURES
from tests.models.online.classes import CANDIDATES, EXERCISES, answer, class_log, listed, played

ENGINE = Engine()
NEW = ("default", "new"), StudentState()


def chances(learnt, candidates=CANDIDATES, engine=ENGINE):
    return [chance for chance, _ in engine.view(*NEW, learnt).chances(candidates)]


def applied(records, engine=ENGINE):
    learnt = Learnt(engine)
    for record in records:
        learnt.apply(record)
    return learnt


def agreement_with_the_truth(learnt):
    return np.corrcoef(chances(learnt), [-item.level for item in EXERCISES])[0, 1]


def test_one_class_teaches_the_starter_which_items_are_hard():
    replay = played(class_log())
    assert agreement_with_the_truth(replay.learnt) > 0.8
    assert [replay.outcomes[at].record.response.known for at in (0, -1)] == [False, True]


def test_evidence_folded_long_after_its_answers_still_teaches_that():
    learner = Learner(ENGINE)
    for piece in ENGINE.step({}, class_log()).evidence:
        learner.fold(piece)
    assert agreement_with_the_truth(learner.learnt) > 0.75


def test_without_learning_nothing_is_shared_between_students():
    frozen = Engine(learn=False)
    replay = played(class_log(), frozen)
    assert (replay.learner.records(), frozen.step({}, class_log()).evidence) == ([], [])
    assert len(set(chances(replay.learnt))) == 1


def test_a_step_under_given_parameters_leaves_them_unchanged():
    learnt = played(class_log()).learnt
    before = learnt.snapshot()
    assert ENGINE.step({}, class_log(seed=2), learnt).evidence
    assert learnt.snapshot() == before


def test_records_applied_twice_and_a_snapshot_both_give_the_learners_parameters():
    learner, states, records = Learner(ENGINE), {}, []
    for start in range(0, len(class_log()), 100):
        states |= ENGINE.step(states, class_log()[start : start + 100], learner).states
        records += 2 * learner.records()
    snapshot = learner.learnt.snapshot()
    assert applied(records).snapshot() == applied(snapshot).snapshot() == snapshot
    assert chances(applied(records)) == chances(learner.learnt)
    assert learner.records() == []


def test_a_learner_restarted_from_its_records_goes_on_as_if_it_had_not_stopped():
    first, rest = class_log()[:333], class_log()[333:]
    learner = Learner(ENGINE)
    states = ENGINE.step({}, first, learner).states
    outcomes = ENGINE.step(states, rest, Learner(ENGINE, applied(learner.records()))).outcomes
    assert outcomes == played(class_log()).outcomes[333:]


def test_a_copy_and_its_original_change_apart():
    learner = played(class_log()).learner
    copy, before = learner.learnt.copy(), learner.learnt.snapshot()
    ENGINE.step({}, class_log(seed=2), learner)
    assert copy.snapshot() == before != learner.learnt.snapshot()


def test_neither_evidence_nor_records_name_a_student():
    shared = b"".join(ENGINE.step({}, class_log()).evidence + played(class_log()).learnt.snapshot())
    assert EXERCISES[0].name.encode() in shared
    assert b"sim-" not in shared


def test_records_of_other_models_are_ignored_and_damaged_ones_refused():
    trained, records = (
        Engine([load_bundle(FIXTURES / "bundle-1")]),
        played(class_log()).learner.records(),
    )
    assert applied(records, trained).snapshot() == []
    with pytest.raises(OperationError, match="damaged"):
        applied([records[0][:-5]])


def test_evidence_and_records_come_in_bounded_pieces_however_long_the_names():
    events = [
        ResponseStruct(
            event_id=str(number),
            student_id="s1",
            item=f"{number:01000}",
            skills=tuple(f"{number}-{skill:0900}" for skill in range(60)),
            correct=number % 2 == 0,
        )
        for number in range(12)
    ]
    learner, pieces = Learner(ENGINE), ENGINE.step({}, events).evidence
    for piece in pieces:
        learner.fold(piece)
    assert learner.learnt.answers("default") == 12
    assert max(map(len, pieces + learner.records())) <= 256 * 1024


def test_a_full_table_drops_its_least_answered_items_everywhere(monkeypatch):
    monkeypatch.setattr(parameters, "MOST_TERMS", 100)
    table = {"unasked": listed("skill-1", difficulty=0.5), "once-299": listed("skill-1")}
    replay = played(class_log(), items=table)
    records = replay.learner.records()
    for start in range(0, 300, 50):
        some = range(start, start + 50)  # One student alone would soon teach no more items.
        list(replay.run([answer(n, f"once-{n}", "skill-1", n % 2 == 0, f"o{n}") for n in some]))
        records += replay.learner.records()
    kept = {row["item"] for row in applied(records).tables("default")["items"]}
    assert 80 < len(kept) <= 100
    assert kept >= {*table, *(item.name for item in EXERCISES)}


def test_what_was_learnt_can_be_saved_as_a_bundle_and_served(tmp_path):
    learnt = played(class_log()).learnt
    save_bundle(learnt.bundle("default"), tmp_path)
    assert chances(None, engine=Engine([load_bundle(tmp_path)])) == chances(learnt)


@pytest.mark.parametrize("learn", [True, False])
def test_the_courses_table_gives_priors_before_any_answer(learn):
    items = {
        "easy": listed("slope", difficulty=0.1),
        "hard": listed("slope", difficulty=0.8),
        "hard, true or false": listed("slope", difficulty=0.8, choices=2),
    }
    learner = Learner(Engine(learn=learn))
    learner.teach("default", items)
    easy, hard, guessable = chances(applied(learner.records()), [(i, ("slope",)) for i in items])
    assert (easy, hard) == pytest.approx((0.9, 0.2), abs=0.12)
    assert guessable >= 0.5
    learner.teach("default", items)
    assert learner.records() == []


def test_an_item_with_no_priors_takes_room_only_once_it_is_answered():
    table = {"asked": listed("slope"), "unasked": listed("slope")}
    replay = played([answer(0, "asked", "slope", True)], items=table)
    shared = applied(replay.learner.records()).of("default")
    assert [*shared.items.rows] == ["asked"]
    assert shared.skills.table["listed"][shared.skills.rows["slope"]] == 2
    assert retagging.former_skills(shared, {"asked": ["ratio"]}) == {"asked": ["slope"]}


def test_a_trained_bundle_learns_a_new_item_within_a_few_dozen_answers():
    engine = Engine([bundle := load_bundle(FIXTURES / "bundle-1")])
    skill = bundle.skills.names[0]
    events = [
        answer(n, item, skill, item == "easy", f"s{n // 2}")
        for n, item in enumerate(["easy", "hard"] * 30)
    ]
    asked = [("easy", (skill,)), ("hard", (skill,))]
    assert len(set(chances(None, asked, engine))) == 1
    easy, hard = chances(played(events, engine).learnt, asked, engine)
    assert easy > 0.8 > 0.2 > hard
