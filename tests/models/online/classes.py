"""Simulated classes played through the engine."""

from functools import cache

from learnstream.engine.engine import Engine
from learnstream.hosts.memory import MemoryHost
from learnstream.schemas.event_structs import ResponseStruct
from learnstream.simulation.tutored import make_course, tutor_classes
from learnstream.tutoring.contents import Contents, CourseItem

COURSE = make_course(3, skills=4, items=12, choices=None)
EXERCISES = [item for items in COURSE.values() for item in items]
CANDIDATES = [(item.name, (item.skill,)) for item in EXERCISES]


@cache
def class_log(seed=1, classes=1):
    """Each child answers every item once."""
    never_stops = lambda answers: [None] * len(answers)  # noqa: E731
    return tutor_classes(never_stops, COURSE, seed, classes=classes, most_attempts=12).answers


def played(events, engine=None, items=None):
    replay = MemoryHost(engine or Engine(), Contents.listing(items))
    replay.outcomes = [outcome for _, outcome in replay.run(events)]
    return replay


def obeying(replay):
    """The judge of a tutor that obeys this replay's stops."""
    return lambda answers: [
        outcome.record.skills[event.skills[0]].reason for event, outcome in replay.run(answers)
    ]


def answer(number, item, skill, correct, student_id="other", **fields):
    return ResponseStruct(
        event_id=f"x{number}",
        student_id=student_id,
        item=item,
        skills=(skill,),
        correct=correct,
        **fields,
    )


def listed(skill, difficulty=None, choices=None):
    """A row of the course's table of items."""
    return CourseItem(skills=(skill,), difficulty=difficulty, choices=choices)
