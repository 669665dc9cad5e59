"""Small invented classes whose truth is known, and serving a model to them."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from random import Random

import numpy as np

from learnstream.engine.engine import Engine
from learnstream.models.bundle import Bundle
from learnstream.schemas.event_structs import ActionStruct, ProfileStruct, ResponseStruct
from learnstream.schemas.posttest import PostTestResult, PostTestSheet
from learnstream.schemas.posttest_settings import PostTestSettings
from learnstream.training.posttest.fit import fit_posttest

START = datetime(2026, 1, 12, 9, tzinfo=UTC)
ITEMS = tuple(f"q{number}" for number in range(12))


def make_class(students, seed=0, *, moves=(12, 24), timed=True):
    """The abler read more, are quicker, answer better, and did better on the pre-test."""
    random, events, results = Random(seed), [], {}
    for number in range(students):
        student, ability = f"s{seed}-{number:04}", random.uniform(0.1, 0.9)
        pretest = sum(random.random() < ability for _ in range(4))
        values = {"pretest": pretest, "cohort": random.choice(["lab", "home"])}
        events.append(ProfileStruct(event_id="profile", student_id=student, values=values))
        now = START
        for move in range(random.randint(*moves)):
            now += timedelta(seconds=random.randint(1, 60))
            names = {"event_id": f"e{move}", "student_id": student}
            events.append(_move(random, ability, names | ({"timestamp": now} if timed else {})))
        results[student] = result_of([random.random() < ability for _ in ITEMS])
    return events, sheet_of(results)


def _move(random, ability, names):
    if random.random() < 0.3:
        skill = random.choice(["slope", "area"])
        correct = random.random() < ability
        return ResponseStruct(**names, item=f"{skill}-1", skills=(skill,), correct=correct)
    return ActionStruct(
        **names,
        action="read" if random.random() < ability else "wander",
        target=random.choice(["book", "poster", None]),
        location=random.choice(["lab", "camp"]),
        values={"seconds": random.expovariate(ability), "mood": random.choice(["calm", "lost"])},
    )


def result_of(shares):
    return PostTestResult(tuple(map(float, shares)), float(sum(shares)))


def sheet_of(results):
    return PostTestSheet(ITEMS, (1.0,) * len(ITEMS), results)


def fit(events, sheet, name="default", *, epochs=2, seed=0, **settings):
    """Two epochs unless a test is about what the network learns."""
    chosen = PostTestSettings(posttest_model=name, posttest_epochs=epochs, **settings)
    return fit_posttest(events, sheet, chosen, seed)


def serve(model, events, batch=None):
    """Each student's forecasts from the engine, one for each of their events."""
    engine, states, forecasts = Engine([Bundle(posttest=model)]), {}, defaultdict(list)
    batch = batch or len(events)
    for first in range(0, len(events), batch):
        changed, outcomes, _ = engine.step(states, events[first : first + batch])
        states |= changed
        for outcome in outcomes:
            forecasts[outcome.record.student_id].append(outcome.record.posttest)
    return dict(forecasts)


def numbers(forecasts):
    """A row for each forecast: the score, the interval, the items."""
    return np.array(
        [[one.expected_score, *one.interval, *(one.items or {}).values()] for one in forecasts]
    )


def quality(forecasts, sheet, share=1.0):
    """R² and the interval's coverage after a share of each student's events."""
    rows = numbers(own[round(share * (len(own) - 1))] for own in forecasts.values())
    totals = np.array([sheet.results[student].total for student in forecasts])
    covered = (rows[:, 1] <= totals) & (totals <= rows[:, 2])
    return 1 - np.mean((rows[:, 0] - totals) ** 2) / totals.var(), covered.mean()
