"""Each test item draws on the skills that bear on it, and a forecast says what it rests on."""

from dataclasses import replace
from functools import cache
from random import Random

import numpy as np
import pytest

from learnstream.engine.engine import Engine
from learnstream.engine.explanation import explain
from learnstream.engine.state import StudentState
from learnstream.evaluation.serving import serve_posttest
from learnstream.models.bundle import Bundle
from learnstream.models.bundle_files import load_bundle, save_bundle
from learnstream.models.posttest.topics import LEVEL, RECORD_WIDTH
from learnstream.schemas.event_structs import ProfileStruct, ResponseStruct, ResumeStruct
from learnstream.schemas.posttest import PostTestSheet
from learnstream.schemas.training import TrainSettings
from learnstream.training import pipeline
from learnstream.training.posttest.fit import fit_posttest
from tests.training.posttest.classes import fit, make_class, numbers, result_of, serve

SKILLS = ("slope", "area", "ratio")
NUMBERED = ("q1", "q2", "q3")


def practice(student, chances, random):
    return [
        ResponseStruct(
            event_id=f"{skill}{turn}",
            student_id=student,
            skills=(skill,),
            correct=random.random() < chance,
        )
        for turn in range(5)
        for skill, chance in zip(SKILLS, chances, strict=True)
    ]


def class_with_separate_skills(students, items):
    """Knowing one skill says nothing about another. Half the class is marked down on every item."""
    random, events, results = Random(0), [], {}
    for student in map(str, range(students)):
        chances, learner = [random.choice([0.15, 0.9]) for _ in SKILLS], random.choice([0, 1])
        values = {"english_learner": learner, "shoe": random.randint(30, 40)}
        events += [ProfileStruct(event_id="p", student_id=student, values=values)]
        events += practice(student, chances, random)
        results[student] = result_of([random.random() < p * (1 - 0.5 * learner) for p in chances])
    return events, PostTestSheet(items, (1.0,) * len(items), results)


@cache
def learnt():
    return fit_posttest(*class_with_separate_skills(300, NUMBERED), networks=False)


def knows_only_area(english_learner=0):
    values = {"english_learner": english_learner, "shoe": 35}
    learner = ProfileStruct(event_id="p", student_id="new", values=values)
    return [learner, *practice("new", (0, 1, 0), Random(0))]


def test_which_skill_bears_on_an_item_is_learnt(tmp_path):
    model, report = learnt()
    slope, area, ratio = serve(model, knows_only_area())["new"][-1].items.values()
    assert area > 0.3 + max(slope, ratio)
    assert report.linked_items == 3
    save_bundle(Bundle(posttest=model), tmp_path)
    one_by_one = serve(load_bundle(tmp_path).posttest, knows_only_area(), batch=1)["new"]
    np.testing.assert_array_equal(
        numbers(one_by_one), numbers(serve(model, knows_only_area())["new"])
    )


@pytest.mark.parametrize(
    ("items", "table"), [(SKILLS, {}), (NUMBERED, dict(zip(NUMBERED, zip(SKILLS), strict=True)))]
)
def test_a_matching_name_or_a_table_links_an_item_without_the_evidence_for_it(items, table):
    events, sheet = class_with_separate_skills(12, items)
    path = fit_posttest(events, sheet, item_skills=table, networks=False)[0].topics
    assert [path.topics[1 + row][1] for row in path.links[1:].argmax(axis=0)] == list(SKILLS)


@cache
def trained(only):
    events, sheet = class_with_separate_skills(60, SKILLS)
    return pipeline.train(events, posttest=sheet, settings=TrainSettings(only=only)).bundle


@pytest.mark.parametrize("only", ["bkt,pfm,posttest", "posttest"])
def test_the_level_on_a_skill_is_the_mastery_that_the_skill_models_publish(only):
    bundle, events = trained(only), knows_only_area()
    events.insert(4, ResumeStruct(event_id="r", student_id="new", skills=("ratio", "area")))
    both = {"event_id": "b", "skills": ("unheard of", "slope"), "correct": True}
    events.append(ResponseStruct(student_id="new", **both))
    engine, model = Engine([bundle]), bundle.posttest
    ((key, state),) = engine.step({}, events).states.items()
    records = np.frombuffer(state.play, np.float32)[model.tables.records_at :]
    levels = dict(zip(map(tuple, model.topics.topics), records[LEVEL::RECORD_WIDTH], strict=True))
    status = engine.status(key, state)
    for skill in SKILLS:
        assert levels["skill", skill] == pytest.approx(status.skills[skill].p_mastery, abs=1e-6)
    evaluated = serve_posttest(bundle, {"new": events})[1.0]["new"]
    assert evaluated.items == pytest.approx(status.posttest.items, abs=1e-5)


def test_a_forecast_follows_the_skill_models_and_not_the_choice_of_predictor():
    def area(bundle, **flags):
        outcomes = Engine([bundle], **flags).step({}, knows_only_area()).outcomes
        return outcomes[-1].prediction.posttest.items["area"]

    bundle = trained("bkt,pfm,posttest")
    bkt = bundle.skill_models["bkt"]
    never = replace(bkt, prior=0 * bkt.prior, learn=0 * bkt.learn)
    doubting = replace(bundle, skill_models=bundle.skill_models | {"bkt": never})
    assert area(bundle) == area(bundle, predictor="pfm") > area(doubting) + 0.02


def test_a_bundle_without_bkt_still_tells_the_skills_apart():
    outcomes = Engine([trained("pfm,posttest")]).step({}, knows_only_area()).outcomes
    slope, area, ratio = outcomes[-1].prediction.posttest.items.values()
    assert area > 0.2 + max(slope, ratio)


def test_the_report_says_how_far_each_profile_column_moves_the_forecast():
    model, report = learnt()
    assert list(report.profile_effects) == ["english_learner", "shoe"]
    told = [
        ProfileStruct(event_id="p", student_id=str(n), values={"english_learner": n, "shoe": 35})
        for n in (0, 1)
    ]
    high, low = (own[0].expected_score for own in serve(model, told).values())
    assert report.profile_effects["english_learner"][0] == pytest.approx(high - low, abs=0.05)
    assert high - low > 0.4
    assert any("english_learner" in line for line in report.lines())


def explained(model, events):
    engine = Engine([Bundle(posttest=model)])
    ((key, state),) = engine.step({}, events).states.items()
    return explain(engine, key, state), engine.status(key, state).posttest


def test_the_explanation_names_the_skills_and_profile_values_behind_a_forecast():
    found, _ = explained(learnt()[0], knows_only_area(english_learner=1))
    marks = {(part.kind, part.name): part.marks for part in found.parts}
    assert marks["skill", "area"] > 0.1
    assert max(marks["skill", "slope"], marks["profile", "english_learner"]) < -0.1
    assert abs(marks.get(("profile", "shoe"), 0)) < 0.03
    without_profile, _ = explained(learnt()[0], knows_only_area()[1:])
    assert "profile" not in {part.kind for part in without_profile.parts}


@pytest.mark.parametrize("name", ["default", "single-task", "uncertainty-matrix"])
def test_the_parts_add_up_from_a_baseline_that_no_students_own_doing_moves(name):
    model, _ = fit(*make_class(60), name, epochs=3)
    baselines, scores = [], []
    for seed in range(5, 9):
        found, forecast = explained(model, make_class(1, seed, moves=(30, 30))[0])
        assert found.expected_score == forecast.expected_score
        assert sum(part.marks for part in found.parts) == pytest.approx(found.expected_score)
        baselines.append(found.parts[0].marks)
        scores.append(found.expected_score)
    assert np.ptp(baselines) < 1e-3 < np.ptp(scores)


def test_there_is_nothing_to_explain_without_a_post_test():
    assert explain(Engine(), ("default", "new"), StudentState()) is None
