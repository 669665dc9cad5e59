"""A skill's life over months, through the whole engine."""

import random
from datetime import timedelta

import polars as pl
import pytest
from msgspec.structs import replace

import learnstream
from learnstream.engine.engine import Engine
from learnstream.hosts.memory import MemoryHost
from learnstream.models.bundle_files import load_bundle
from learnstream.schemas.event_structs import ResponseStruct, ResumeStruct
from learnstream.schemas.settings import PolicySettings
from learnstream.tutoring import life
from learnstream.tutoring.policies.registry import POLICIES
from learnstream.web.demo import BUNDLE
from tests.engine.helpers import MORNING, after, answers, bkt_bundle, engine_for, outcomes

DAY, SKILL, KEY = 86400, "microbes", ("default", "s1")
STUCK, LEARNT = "0" * 10, "1" * 8
TRAINED = load_bundle(BUNDLE)
MODELS = {"starter": ([], "best"), **{name: ([TRAINED], name) for name in ("best", "bkt", "pfm")}}


def engine_of(model, policy="calibrated", learn=False):
    bundles, predictor = MODELS[model]
    return Engine(bundles, predictor=predictor, policy=PolicySettings(policy=policy), learn=learn)


def visits(by_day):
    """Answers from `{day: "0111"}`, in which `r` is a resume."""
    events = []
    for day, pattern in by_day.items():
        for turn, mark in enumerate(pattern):
            common = {"event_id": f"{day}-{turn}", "student_id": "s1", "skills": (SKILL,)}
            common["timestamp"] = after(day * DAY + 20 * turn)
            is_resume = mark == "r"
            events.append(
                ResumeStruct(**common)
                if is_resume
                else ResponseStruct(**common, correct=mark == "1")
            )
    return events


def lived(by_day, engine=None):
    """The last status, every decision, and the stored skill."""
    host = MemoryHost(engine or Engine(learn=False))
    results = host.step(visits(by_day))
    decisions = [decision for result in results for decision in result.decisions]
    return results[-1].prediction.skills[SKILL], decisions, host.states[KEY].skills[SKILL]


def told(decisions):
    return [(decision.event_id, decision.reason) for decision in decisions]


def stages(skill, *days):
    return [life.stage(skill, after(day * DAY).timestamp()) for day in days]


def test_a_stop_without_mastery_has_a_retry_on_a_later_day():
    status, (decision,), skill = lived({0: STUCK})
    assert decision.retry_at == status.retry_at
    assert MORNING.date() < status.retry_at.date()
    assert stages(skill, 0.5, 1) == ["set_aside", "retry"]
    assert life.is_stuck(skill)
    assert lived({-0.3: STUCK})[0].retry_at.date() > MORNING.date()


def test_a_retry_is_a_new_run_and_more_answers_on_the_day_of_the_stop_are_not():
    status, decisions, skill = lived({0: STUCK + "000", 1: STUCK})
    assert told(decisions) == [("0-9", "wheel_spinning"), ("1-0", None), ("1-9", "wheel_spinning")]
    assert (status.retry_at.date(), skill.setbacks) == (after(2 * DAY).date(), 2)


def test_a_retry_has_the_whole_limit_of_attempts():
    engine = engine_for(bkt_bundle(0.5, 0.0, 0.3, 0.3, skill=SKILL))
    _, decisions, _ = lived({0: "10" * 25, 1: "10" * 25}, engine)
    assert told(decisions) == [("0-49", "limit"), ("1-0", None), ("1-49", "limit")]


def test_a_retry_that_ends_at_once_tells_the_tutor_its_new_time():
    engine = engine_for(bkt_bundle(1, 0.1, 0.2, 0.6, skill=SKILL), policy="similarity")
    _, (first, second), _ = lived({0: "0", 1: "0"}, engine)
    assert (first.reason, second.reason) == ("plateau", "plateau")
    assert second.retry_at - first.retry_at == timedelta(days=1)


def test_undated_answers_are_tried_again_by_their_arrival():
    host, morning = MemoryHost(Engine()), MORNING.timestamp()
    stopped = host.step(answers(STUCK), morning)[-1].prediction.skills["slope"]
    assert (stopped.reason, stopped.retry_at) == ("wheel_spinning", None)
    assert stages(host.states[KEY].skills["slope"], 0.5, 1) == ["set_aside", "retry"]
    (again,) = host.step(answers("0", start=10), morning + DAY)
    assert [decision.stop for decision in again.decisions] == [False]


def test_reviews_use_up_no_attempts_and_a_lapse_keeps_the_date_of_mastery():
    reviews = dict.fromkeys(range(1, 61), "1")
    earned = lived({0: LEARNT})[0].mastered_at
    status, decisions, skill = lived({0: LEARNT, **reviews, 99: "00"})
    assert [decision.reason for decision in decisions] == ["mastered", None]
    assert (status.review_at, status.mastered_at) == (None, earned)
    assert MORNING < earned < after(20 * len(LEARNT))
    assert (life.has_lapsed(skill), life.is_met(skill), life.is_stuck(skill)) == (True, True, False)
    status, _, skill = lived({0: LEARNT, **reviews, 99: "00" + "1" * 10})
    assert (status.reason, status.mastered_at, life.has_lapsed(skill)) == (
        "mastered",
        earned,
        False,
    )


def test_a_resume_reopens_practice_and_keeps_what_was_earned():
    status, _, skill = lived({0: LEARNT, 1: "r"})
    assert (status.stop, status.mastered_at) == (False, lived({0: LEARNT})[0].mastered_at)
    assert (life.is_met(skill), life.has_lapsed(skill)) == (True, False)


@pytest.mark.parametrize("model", MODELS)
def test_a_review_stays_due_until_a_right_answer_and_a_failed_one_returns_the_next_day(model):
    def reviewed(pattern):
        return lived({0: "1" * 12, 400: pattern}, engine_of(model))[2]

    assert stages(reviewed("1"), 400.1) == ["mastered"]
    assert stages(reviewed("0"), 400.1) == ["due"]
    assert stages(reviewed("01"), 400.1, 401) == ["mastered", "due"]
    assert [life.review_failed(reviewed(one)) for one in ("1", "0", "01")] == [False, True, False]


@pytest.mark.parametrize("policy", ["calibrated", "mastery"])
def test_a_skill_that_is_failed_at_every_review_lapses(policy):
    days = {0: "1" * 12, 30: "0111", 31: "0111", 32: "0"}
    status, decisions, skill = lived(days, engine_for(policy=policy))
    assert told(decisions)[1:] == [("32-0", None)]
    assert (status.failed_reviews, life.keeps_fading(skill)) == (3, True)
    recovered, _, _ = lived(days | {32: "0" + "1" * 20, 33: "1"}, engine_for(policy=policy))
    assert (recovered.reason, recovered.failed_reviews) == ("mastered", 0)


def failing_both(count, policy="calibrated"):
    """The mastered skill's status after wrong answers on an item that also needs a new skill."""
    host = MemoryHost(engine_of("starter", policy))
    earned = host.step(visits({0: "1" * 12}))[-1].prediction.skills[SKILL]
    failed = [replace(one, skills=(SKILL, "new")) for one in visits({0.1: "0" * count})]
    return earned, host.step(failed)[-1].prediction.skills[SKILL]


def test_a_wrong_answer_is_put_down_to_the_weaker_skill_of_its_item():
    earned, status = failing_both(3)
    assert (status.reason, status.review_at) == ("mastered", earned.review_at)


@pytest.mark.parametrize(("count", "policy"), [(12, "calibrated"), (1, "streak")])
def test_a_weaker_skill_excuses_neither_for_ever_nor_under_another_policy(count, policy):
    assert failing_both(count, policy)[1].reason != "mastered"


def random_visits(draw, marks, count=12):
    days = sorted(draw.sample(range(1, 120), count))
    return {day: "".join(draw.choices(marks, k=draw.choice([1, 1, 2, 4, 12]))) for day in days}


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("model", ["starter", "bkt"])
def test_a_life_is_the_same_in_batches_of_any_size(model, policy):
    engine, draw = engine_of(model, policy), random.Random(1)
    for marks in ("1110", "10", "1000", "1" * 20 + "0" * 10 + "r"):
        events = visits(random_visits(draw, marks, count=25))
        alone = outcomes(engine, events, batch_size=1)
        assert outcomes(engine, events, batch_size=7) == outcomes(engine, events) == alone


@pytest.mark.parametrize("policy", ["calibrated", "mastery", "streak"])
@pytest.mark.parametrize("model", ["starter", "best", "bkt"])
def test_more_wrong_answers_never_lengthen_a_rest(model, policy):
    engine, draw, compared = engine_of(model, policy, learn=True), random.Random(2), 0
    for _ in range(60):
        better = {0: LEARNT} | random_visits(draw, "1111110", count=draw.randint(1, 6))
        better[max(better)] += "1" * draw.choice([0, 3, 15])
        day = draw.choice(list(better))
        place, wrongs = draw.randrange(len(better[day])), draw.choice([1, 1, 2, 5])
        replaced = draw.choice([0, wrongs])
        worse = better | {day: better[day][:place] + "0" * wrongs + better[day][place + replaced :]}
        rests = [
            status.review_at - visits(one)[-1].timestamp
            for one in (worse, better)
            if (status := lived(one, engine)[0]).review_at
        ]
        if len(rests) == 2:
            compared += 1
            # A review that is overdue has no rest, and a rest is rounded to the second.
            assert rests[0] <= max(rests[1], timedelta(0)) + timedelta(seconds=1), (worse, better)
    assert compared >= 20


def random_course(draw):
    """Some items also need a skill that requires theirs, and so are locked at first."""
    skills = [f"skill{number}" for number in range(draw.randint(2, 4))]
    items = []
    for place, skill in enumerate(skills):
        items += [(f"{skill}-{number}", skill) for number in range(draw.randint(1, 4))]
        for later in skills[place + 1 :][: draw.randrange(3)]:
            items.append((f"{skill}-{later}", f"{skill}~~{later}"))
    rules = [(skill, draw.choice(skills[:place])) for place, skill in enumerate(skills) if place]
    return (
        pl.DataFrame(items, ["item", "skills"], orient="row"),
        pl.DataFrame(rules, ["skill", "requires"], orient="row"),
    )


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("model", ["starter", "best", "bkt", "logistic"])
def test_a_student_who_is_always_right_always_finishes(model, policy):
    draw = random.Random(f"{model} {policy}")
    flags = {} if model == "starter" else {"model": BUNDLE, "predictor": model}
    for _ in range(3):
        items, rules = random_course(draw)
        engine = learnstream.live(**flags, policy=policy, item_skills=items, prerequisites=rules)
        firsts = [item for item in items["item"] if item.endswith("-0")]
        only = draw.choice([None, [{"item": item} for item in firsts]])
        for turn in range(400):
            at = after(20 * turn)
            if (question := engine.next("s1", at=at, candidates=only)).item is None:
                break
            names = {"event_id": str(turn), "student_id": "s1", "item": question.item}
            engine.apply({"type": "response", "correct": True, "timestamp": at} | names)
        assert question.kind == "finished", question.why
