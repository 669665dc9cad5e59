"""Small bundles and event sequences for tests of the engine."""

from datetime import UTC, datetime, timedelta

import numpy as np

from learnstream.engine.engine import Engine
from learnstream.hosts.memory import MemoryHost
from learnstream.models.bundle import Bundle
from learnstream.models.skills.bkt import BKT
from learnstream.models.vocabulary import Vocabulary
from learnstream.schemas.event_structs import ResponseStruct
from learnstream.schemas.settings import PolicySettings

MORNING = datetime(2026, 1, 31, 9, tzinfo=UTC)


def after(seconds):
    return MORNING + timedelta(seconds=seconds)


def bkt_bundle(prior, learn, guess, slip, *, skill="slope", course="default"):
    given = {"prior": prior, "learn": learn, "guess": guess, "slip": slip, "forget": 0}
    model = BKT(**{name: np.full(2, float(value)) for name, value in given.items()})
    return Bundle(course, Vocabulary([skill]), skill_models={"bkt": model})


def engine_for(*bundles, **policy):
    return Engine(bundles, policy=PolicySettings(**policy))


def answers(pattern, *, start=0, student_id="s1", skills=("slope",), **fields):
    """One answer for each letter of a pattern such as "1101"."""
    return [
        ResponseStruct(
            event_id=f"e{number}",
            student_id=student_id,
            skills=skills,
            correct=mark == "1",
            **fields,
        )
        for number, mark in enumerate(pattern, start)
    ]


def outcomes(engine, events, batch_size=1000):
    return [outcome for _, outcome in MemoryHost(engine).run(events, batch_size)]


def reasons(engine, events, skill="slope"):
    return [outcome.prediction.skills[skill].reason for outcome in outcomes(engine, events)]
