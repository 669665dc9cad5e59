"""Simulated answers of every shape that skill models must take, and ways to serve them."""

from functools import cache

import numpy as np
from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.schemas.event_structs import ResponseStruct
from learnstream.schemas.training import TrainSettings
from learnstream.training.pipeline import train
from tests.engine.helpers import after, outcomes

SKILLS = ("slope", "area", "ratio", "angle")
ITEMS = 24

_EASE = np.random.default_rng(0).normal(0, 1, ITEMS)


def simulated_answers(students, answers=40, *, seed=0, timed=True):
    """Students of varied ability who learn. Items have no skill, one, or two."""
    random, events = np.random.default_rng(seed), []
    for student in range(students):
        ability, practice, seconds = random.normal(-0.3, 1), dict.fromkeys(SKILLS, 0), 0.0
        for turn in range(random.integers(answers // 2, answers * 3 // 2)):
            item = int(random.integers(ITEMS))
            skills = (SKILLS[item % 4], SKILLS[(item + 1) % 4])[: (item > 0) + (item > 19)]
            logit = ability + _EASE[item] + 0.2 * max((practice[s] for s in skills), default=0)
            seconds += random.exponential(30)
            events.append(
                ResponseStruct(
                    event_id=f"e{turn}",
                    student_id=f"pupil-{seed}-{student}",
                    item=f"q{item}",
                    skills=skills,
                    correct=bool(random.logistic() < logit),
                    timestamp=after(seconds) if timed else None,
                )
            )
            for skill in skills:
                practice[skill] += 1
    return events


def changed(events, **fields):
    return [replace(event, **fields) for event in events]


def trained(events, **settings):
    return train(events, settings=TrainSettings(**settings))


@cache
def default_training():
    """Every model, trained once for all the tests that only read it."""
    return trained(simulated_answers(120))


def served(bundle, events, predictor="best", batch_size=1000, learn=True):
    engine = Engine([bundle], predictor=predictor, learn=learn)
    return [outcome.record for outcome in outcomes(engine, events, batch_size)]


def predicted(bundle, events, predictor="best"):
    return np.array([record.response.predicted for record in served(bundle, events, predictor)])
