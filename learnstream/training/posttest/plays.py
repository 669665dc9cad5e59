"""Pairing each student's play with their test."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from learnstream.engine.engine import Engine
from learnstream.engine.outcomes import Applied
from learnstream.hosts.memory import MemoryHost
from learnstream.models.arrays import Floats
from learnstream.models.bundle import Bundle
from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import PlayStruct
from learnstream.schemas.posttest import PostTestResult, PostTestSheet


class Matched(NamedTuple):
    """The tested students' events from before their test, and counts of what was left out."""

    plays: dict[str, list[PlayStruct]]
    log_students: int
    sheet_students: int
    events_after_test: int

    @property
    def counts(self) -> str:
        return (
            f"{len(self.plays):,} students have both a result and play before it, "
            f"of {self.sheet_students:,} in the post-test and {self.log_students:,} in the log"
        )


def match_plays(events: Iterable[PlayStruct], sheet: PostTestSheet) -> Matched:
    """The students with a result and some play before it, in the order of their ids."""
    by_student = defaultdict(list)
    for event in events:
        by_student[event.student_id].append(event)
    players = {student_id: own for student_id, own in by_student.items() if _has_play(own)}
    tested = {
        student_id: result
        for student_id, result in sorted(sheet.results.items())
        if student_id in players and _has_marks(result)
    }
    dated = [players[student_id] for student_id, result in tested.items() if result.taken_at]
    if dated and not any(event.timestamp for play in dated for event in play):
        raise InputError(
            "the post-test has taken_at, but the log has no timestamps to tell which play came "
            "later; add timestamps, or remove taken_at if all the play came before the test"
        )
    cut = {
        student_id: _before(players[student_id], result) for student_id, result in tested.items()
    }
    matched = Matched(
        plays={student_id: play for student_id, play in cut.items() if _has_play(play)},
        log_students=len(players),
        sheet_students=len(sheet.results),
        events_after_test=sum(len(players[name]) - len(play) for name, play in cut.items()),
    )
    if not matched.plays:
        raise InputError(f"{matched.counts}; check the student ids, and any taken_at")
    return matched


def mastery_along(plays: dict[str, list[PlayStruct]], skills: Bundle) -> dict[str, Floats]:
    """For each student, the `p_mastery` that is served with each skill of each of their answers."""
    answers = [
        event
        for own in plays.values()
        for event in own
        if event.type == "response" and event.skills
    ]
    found: dict[str, list[float | None]] = {student_id: [] for student_id in plays}
    if answers:
        engine = Engine([replace(skills.for_forecasts(), course=answers[0].course)])
        for answer, (_, outcome) in zip(answers, MemoryHost(engine).run(answers), strict=True):
            served = outcome.record.skills if isinstance(outcome, Applied) else None
            found[answer.student_id] += [
                served[name].p_mastery if served else None for name in answer.skills
            ]
    return {student_id: np.array(own, float) for student_id, own in found.items()}


def _has_play(events: list[PlayStruct]) -> bool:
    return any(event.type in ("action", "response") for event in events)


def _has_marks(result: PostTestResult) -> bool:
    return result.total is not None or any(share is not None for share in result.shares)


def _before(events: list[PlayStruct], result: PostTestResult) -> list[PlayStruct]:
    """An event with no timestamp goes with the one before it."""
    if result.taken_at is None:
        return events
    kept, in_time = [], True
    for event in events:
        if event.timestamp:
            in_time = event.timestamp <= result.taken_at
        if in_time:
            kept.append(event)
    return kept
