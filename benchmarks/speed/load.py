"""The load: simulated students, four actions to one answer, and a bundle trained on their game."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path

from benchmarks.speed.wire import Record
from learnstream.models.bundle_files import save_bundle
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.events import Event, Response, dump_event
from learnstream.schemas.topics import student_key
from learnstream.simulation import SimulatedStudent, simulate_class

_GROUP_SIZE = 25
_SKILLS_AT_ONCE = 50


class Crowd:
    """Students who take turns, so that a student's events are as far apart as they can be."""

    def __init__(self, name: str, size: int) -> None:
        self._students = [
            SimulatedStudent(f"{name}-{number}", group=f"{name}-class-{number // _GROUP_SIZE}")
            for number in range(size)
        ]

    def profiles(self) -> list[Record]:
        return [_record(student.profile()) for student in self._students]

    def play(self, turns: int) -> list[Record]:
        return [_record(student.step()) for _ in range(turns) for student in self._students]


class Scholars:
    """Students who first meet many skills, and then take turns on a few of them."""

    def __init__(self, name: str, size: int) -> None:
        self._ids, self._numbers = [f"{name}-{number}" for number in range(size)], count()

    def meet(self, skills: int) -> list[Record]:
        starts = range(0, skills, _SKILLS_AT_ONCE)
        return [
            self._answer(student, range(start, start + _SKILLS_AT_ONCE))
            for student in self._ids
            for start in starts
        ]

    def answer(self, turns: int) -> list[Record]:
        return [self._answer(student, [turn]) for turn in range(turns) for student in self._ids]

    def _answer(self, student: str, skills: Iterable[int]) -> Record:
        number, names = next(self._numbers), tuple(f"skill-{skill}" for skill in skills)
        return _record(
            Response(
                event_id=f"e{number}", student_id=student, skills=names, correct=number % 3 > 0
            )
        )


def train_default_bundle(folder: Path) -> Path:
    """Every model that `train` fits by default, at its default size."""
    from learnstream.training.pipeline import train

    simulated = simulate_class()
    events = list(map(as_struct, simulated.events))
    save_bundle(train(events, posttest=simulated.sheet).bundle, folder)
    return folder


def _record(event: Event) -> Record:
    return student_key(event.course, event.student_id), dump_event(event)
