"""The load: simulated students, four actions to one answer, and a bundle trained on their game."""

from pathlib import Path

from benchmarks.speed.wire import Record
from learnstream.engine.bundle_files import save_bundle
from learnstream.schemas.events import Event, dump_event
from learnstream.schemas.topics import student_key
from learnstream.simulation import SimulatedStudent, simulate_class

_GROUP_SIZE = 25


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


def train_default_bundle(folder: Path) -> Path:
    """Every model that `train` fits by default, at its default size."""
    from learnstream.training.pipeline import train

    simulated = simulate_class()
    save_bundle(train(simulated.events, posttest=simulated.sheet).bundle, folder)
    return folder


def _record(event: Event) -> Record:
    return student_key(event.course, event.student_id), dump_event(event)
