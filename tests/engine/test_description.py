"""Extending the code does not stop an installation that runs on what was stored."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

import pytest

from learnstream.engine.engine import Engine
from learnstream.journal.migrations import changed_by
from learnstream.models.bundle_files import bundle_id, load_bundle
from learnstream.models.skills.bkt import BKT
from learnstream.schemas.settings import EngineSettings
from learnstream.tutoring.policies.policy import Policy, where
from learnstream.tutoring.policies.registry import POLICIES
from tests.engine.helpers import answers, bkt_bundle, engine_for, outcomes

BUNDLE = bkt_bundle(0.2, 0.1, 0.2, 0.1)
RELEASED_POLICY = {
    "policy": "calibrated",
    "mastery_threshold": 0.95,
    "epsilon": 0.01,
    "delta": 0.95,
    "lookahead": 1,
    "streak": 3,
    "mastered_attempts": 3,
    "mastered_forecast": 0.85,
    "mastered_streak": 10,
    "mastered_streak_forecast": 0.8,
    "spinning_window": 10,
    "spinning_rights": 4,
    "plateau_attempts": 10,
    "attempt_limit": 50,
    "withdraw_after": 2,
}


def released(**described):
    return {
        "bundles": {},
        "starter": None,
        "predictor": "best",
        "policy": RELEASED_POLICY,
    } | described


def test_a_new_field_with_a_default_keeps_the_bundles_id():
    @dataclass(frozen=True, eq=False)
    class Extended(BKT):
        boost: float = 0.0

    bkt = BUNDLE.skill_models["bkt"]
    extended = Extended(**{field.name: getattr(bkt, field.name) for field in fields(bkt)})
    same, other = (
        replace(BUNDLE, skill_models={"bkt": one})
        for one in (extended, replace(extended, boost=1.0))
    )
    assert bundle_id(same) == bundle_id(BUNDLE) != bundle_id(other)


def test_the_first_releases_description_of_a_bundle_still_matches():
    stored = released(bundles={"default": bundle_id(BUNDLE)})
    assert engine_for(BUNDLE).differences(stored) == []
    assert engine_for(BUNDLE, mastered_items=2).differences(stored) == [
        "--mastered-items is 3, not 2"
    ]


def test_only_the_active_policys_settings_count():
    stored = engine_for(policy="streak").describe()
    assert engine_for(policy="streak", epsilon=0.2, attempt_limit=9).differences(stored) == []
    assert engine_for(policy="streak", streak=4).differences(stored) == ["--streak is 3, not 4"]
    assert engine_for(policy="mastery").differences(stored) == ["--policy is streak, not mastery"]


def test_freezing_the_parameters_is_no_difference():
    assert Engine(learn=False).differences(Engine().describe()) == []


@pytest.mark.parametrize("starter", ["f197e7f06eac", "c36a07850a13"])
def test_a_former_starter_is_upgraded_only_if_nothing_else_changes(starter):
    stored = released(starter=starter)
    assert Engine().differences(stored)
    assert not changed_by(Engine(), stored).includes("default")
    assert changed_by(engine_for(attempt_limit=20), stored).includes("default")
    assert changed_by(engine_for(BUNDLE), stored).includes("default")
    own = changed_by(Engine(policy=EngineSettings(policy="art=streak")), stored)
    assert own.includes("art") and not own.includes("default")


def test_the_starter_can_be_named_beside_bundles_and_serves_the_other_courses():
    assert (
        Engine.from_settings(EngineSettings(model=[Path("starter")])).describe()
        == Engine().describe()
    )
    both = Engine([BUNDLE, load_bundle(Path("starter"))])
    assert [both.course(name).id for name in ("default", "art")] == [
        bundle_id(BUNDLE),
        Engine().course("art").id,
    ]
    assert Engine.from_description(both.describe(), [BUNDLE]).describe() == both.describe()


class FourOfFive(Policy):
    """Stop when four of the last five answers were right."""

    def reasons(self, outlook):
        return where(outlook.practice.rights_in_last(5) >= 4, "mastered")


@pytest.mark.parametrize(
    ("policy", "pattern", "words"),
    [
        (
            "four-of-five",
            "11011",
            "The rule was: stop when four of the last five answers were right.",
        ),
        ("streak", "111", "The last 3 answers were right."),
        ("calibrated", "1111", "About 89% of the next answers were then expected to be right."),
    ],
)
def test_each_policy_explains_its_stops_in_its_own_words(monkeypatch, policy, pattern, words):
    monkeypatch.setitem(POLICIES, "four-of-five", FourOfFive)
    engine = engine_for(bkt_bundle(0.25, 0.15, 0.25, 0.1), policy=policy)
    (decision,) = outcomes(engine, answers(pattern))[-1].decisions
    assert engine.course("default").policy.explain(decision) == words
