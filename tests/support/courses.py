"""Courses for tests."""

from learnstream.tutoring.contents import COMMON, CourseItem
from learnstream.tutoring.editing import Flags


def items(**skills):
    """The `items` of a course's document."""
    return [{"item": item, "skills": own.split()} for item, own in skills.items()]


def flags_with(table):
    """What `--item-skills` gives. Each item has its skills, or a `CourseItem`."""
    rows = (
        (item, own if isinstance(own, CourseItem) else CourseItem(tuple(own)))
        for item, own in table.items()
    )
    return Flags({COMMON: {"items": tuple(rows)}})
