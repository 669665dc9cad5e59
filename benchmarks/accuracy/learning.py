"""Models that learn while they run: the starter, a trained bundle's layer, and forgetting."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import zip_longest
from random import Random
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from benchmarks.accuracy import cost
from benchmarks.accuracy.data import events, files
from benchmarks.accuracy.results import Result
from learnstream.engine.engine import Engine
from learnstream.engine.history import corrected_log
from learnstream.evaluation.findings import answer_findings
from learnstream.evaluation.held_out import HeldOutAnswers
from learnstream.evaluation.plays import by_student
from learnstream.formats.read import read_events
from learnstream.hosts.memory import MemoryHost
from learnstream.models.bundle import Bundle, starter_bundle
from learnstream.schemas.event_structs import PlayStruct, ResponseStruct
from learnstream.schemas.settings import EngineSettings
from learnstream.schemas.training import TrainSettings
from learnstream.simulation.tutored import Tutored, make_course, tutor_classes
from learnstream.training import pipeline
from learnstream.training.metrics import AreaUnderCurve, Bootstrap
from learnstream.training.serving import practised, serve_log

STARTER_PART = {"statics": "test", "algebra05": "test", "cognitive-tutor": "train"}
CLASS_SIZE = 30
TRULY_KNOWN = 0.7
LOOPS = {"open questions": None, "four choices": 4, "true or false": 2}
DELAYS = {"within an hour": timedelta(hours=1), "up to two days": timedelta(days=2)}
LONGEST_DELAY = "later"
SHARE_TUNED_ON = 0.75
"""Of `flashcards`, in time order."""


def auc_of(engine: Engine, log: Sequence[PlayStruct]) -> float:
    given, predicted, _ = practised(serve_log(engine, log))
    return _auc(predicted, [one.correct for one in given])


def _auc(predicted: Sequence[float], right: Sequence[bool]) -> float:
    return AreaUnderCurve(np.array(predicted), np.array(right))(np.ones(len(right)))


def in_classes(log: Sequence[PlayStruct]) -> list[PlayStruct]:
    """One class after another, whose students take turns, without timestamps."""
    plays = list(by_student(log).values())
    return [
        replace(event, timestamp=None)
        for first in range(0, len(plays), CLASS_SIZE)
        for turn in zip_longest(*plays[first : first + CLASS_SIZE])
        for event in turn
        if event
    ]


def starter(name: str) -> Result:
    held = HeldOutAnswers(EngineSettings())
    held.add(starter_bundle(), in_classes(events(name, STARTER_PART[name])))
    return answer_findings(held, Bootstrap()).model_dump()


def against_frozen(name: str) -> Result:
    """The default bundle, and a logistic tracer that never saw a third of the items."""
    training, test = events(name, "train"), events(name, "test")
    items = sorted({event.item for event in training})
    unseen = set(Random(0).sample(items, len(items) // 3))
    seen = [event for event in training if event.item not in unseen]
    bundles = {
        "all items": cost.trained(name),
        "a third unseen": pipeline.train(seen, settings=TrainSettings(only="logistic")).bundle,
    }
    return {
        f"{kind}, {how}": auc_of(Engine([bundle], learn=learn), test)
        for kind, bundle in bundles.items()
        for how, learn in (("frozen", False), ("learning", True))
    }


def closed_loop() -> Result:
    """Simulated classes under the starter, then new ones under a bundle trained on their log."""
    results = {}
    for name, choices in LOOPS.items():
        first = _tutored(starter_bundle(), choices, seed=100)
        bundle, _ = pipeline.train(first.answers)
        results[name] = {
            "starter": _masteries(first),
            "trained": _masteries(_tutored(bundle, choices, seed=101)),
            "kept": true_masteries_kept(bundle, first),
        }
    return results


def true_masteries_kept(bundle: Bundle, tutored: Tutored) -> float:
    """Of the true masteries of a log, the share that stand when this bundle replays it."""
    replay = MemoryHost(Engine([bundle]))
    list(replay.run(tutored.answers))
    return fmean(
        replay.states[bundle.course, stop.student_id].skills[stop.skill].reason == "mastered"
        for stop in tutored.stops
        if stop.reason == "mastered" and stop.chance >= TRULY_KNOWN
    )


def _tutored(bundle: Bundle, choices: int | None, seed: int) -> Tutored:
    replay = MemoryHost(Engine([bundle]))

    def judge(answers: list[ResponseStruct]) -> list[str | None]:
        outcomes = replay.run(answers)
        return [done.record.skills[event.skills[0]].reason for event, done in outcomes]

    return tutor_classes(judge, make_course(100, choices=choices), seed)


def _masteries(tutored: Tutored) -> Result:
    mastered = [stop for stop in tutored.stops if stop.reason == "mastered"]
    return {
        "share": len(mastered) / len(tutored.stops),
        "false": fmean(stop.chance < TRULY_KNOWN for stop in mastered),
        "attempts": fmean(stop.attempts for stop in mastered),
    }


def delays() -> Result:
    """Each practised sentence's first later answer in cloze, as forecast when the test began."""
    bundles = {
        "trained": pipeline.train(_with_later("train")).bundle,
        "starter": starter_bundle(),
        "fixed BKT": Bundle(),
    }
    return {name: _forecast_the_test(bundle) for name, bundle in bundles.items()}


def flashcards() -> Result:
    """The starter on the reviews that come a day or more after their card's last one."""
    log, last, reviews = events("flashcards", "reviews"), {}, []
    for place, (event, done) in enumerate(MemoryHost(Engine()).run(log)):
        if event.timestamp - last.get(event.item, event.timestamp) >= timedelta(days=1):
            reviews.append((place / len(log), done.record.response.predicted, event.correct))
        last[event.item] = event.timestamp

    def scores(since: float) -> Result:
        _, chances, right = zip(*(one for one in reviews if one[0] >= since), strict=True)
        loss = -np.log(np.where(right, chances, 1 - np.array(chances))).mean()
        return {"AUC": _auc(chances, right), "Log loss": float(loss)}

    return {"all": scores(0), "the last quarter": scores(SHARE_TUNED_ON)}


def _with_later(part: str) -> list[PlayStruct]:
    practice = files("cloze", part).events
    both = read_events([practice, practice.with_name("later.csv.gz")])
    return list(corrected_log(both.structs()))


def _forecast_the_test(bundle: Bundle) -> Result:
    engine, stream = Engine([bundle]), _with_later("test")
    replay, practice = MemoryHost(engine), by_student(events("cloze", "test"))
    later = {
        student: play[len(practice[student]) :] for student, play in by_student(stream).items()
    }
    found, given = {name: [] for name in (*DELAYS, LONGEST_DELAY)}, 0
    for place, event in enumerate(stream):
        test, played = later[event.student_id], practice[event.student_id]
        if not test or event is not test[0]:
            continue
        replay.step(stream[given:place])
        given, key = place, (event.course, event.student_id)
        answered = {one.skills for one in played if one.type == "response"}
        answers = (one for one in reversed(test) if one.type == "response")
        firsts = list({one.skills: one for one in answers if one.skills in answered}.values())
        asked = [(one.item, one.skills) for one in firsts]
        forecasts = engine.predict(key, replay.states[key], asked, replay.learnt, event.timestamp)
        delay = event.timestamp - played[-1].timestamp
        name = next((name for name, most in DELAYS.items() if delay <= most), LONGEST_DELAY)
        found[name] += [
            (f.predicted, one.correct) for f, one in zip(forecasts, firsts, strict=True)
        ]
    errors = {name: fmean(chance - right for chance, right in own) for name, own in found.items()}
    return errors | {
        "AUC": _auc(*zip(*(one for own in found.values() for one in own), strict=True))
    }
