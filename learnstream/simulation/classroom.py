"""A whole class, played to the end."""

from datetime import datetime
from random import Random
from typing import NamedTuple

from learnstream.schemas.events import DEFAULT_COURSE, Action, Event, Response
from learnstream.schemas.posttest import PostTestSheet
from learnstream.simulation.game import TEST
from learnstream.simulation.student import LESSON_START, SimulatedStudent

PAPER_CLASS_SIZE = 181
USUAL_STEPS = 300

_GROUP_SIZE = 24
_ONE_NEVER_LEARNS_IN = 8


class SimulatedClass(NamedTuple):
    """`events` holds every profile, then all play in time order."""

    events: list[Event]
    sheet: PostTestSheet
    students: list[SimulatedStudent]


def enrol(
    students: int, seed: int = 0, *, course: str = DEFAULT_COURSE, start: datetime = LESSON_START
) -> list[SimulatedStudent]:
    """Students who have not played yet, in groups of 24. One in eight never learns."""
    return [
        SimulatedStudent(
            f"sim-{number + 1:03}",
            seed,
            learns=number % _ONE_NEVER_LEARNS_IN != _ONE_NEVER_LEARNS_IN // 2,
            group=f"sim-class-{number // _GROUP_SIZE + 1}",
            course=course,
            start=start,
        )
        for number in range(students)
    ]


def simulate_class(
    students: int = PAPER_CLASS_SIZE,
    seed: int = 0,
    *,
    steps: int = USUAL_STEPS,
    course: str = DEFAULT_COURSE,
) -> SimulatedClass:
    """Each student takes the pre-test, plays 0.6 to 1.4 times `steps` events, and is tested.

    >>> len(simulate_class(3, steps=10).sheet.results)
    3
    """
    random, enrolled = Random(seed), enrol(students, seed, course=course)
    play: list[tuple[datetime, Action | Response]] = []
    for student in enrolled:
        for _ in range(round(steps * random.uniform(0.6, 1.4))):
            event = student.step()
            play.append((student.now, event))
    play.sort(key=lambda timed: timed[0])
    sheet = PostTestSheet(
        items=tuple(item.name for item in TEST),
        maximum_marks=(1.0,) * len(TEST),
        results={student.student_id: student.take_posttest() for student in enrolled},
    )
    profiles: list[Event] = [student.profile() for student in enrolled]
    return SimulatedClass(profiles + [event for _, event in play], sheet, enrolled)
