"""The rules by which records are read, in a file or live."""

from typing import NamedTuple

from learnstream.formats.sheets.course import read_flags
from learnstream.schemas.events import DEFAULT_COURSE, Event
from learnstream.schemas.reading import RecordSettings
from learnstream.tutoring.contents import NO_CONTENTS, Contents, CourseItem


class Rules(NamedTuple):
    """The course of events that name none, the pass mark, and the courses' items."""

    course: str = DEFAULT_COURSE
    pass_mark: float | None = None
    contents: Contents = NO_CONTENTS

    @classmethod
    def of(cls, settings: RecordSettings) -> "Rules":
        """With no items: a host has its own."""
        return cls(settings.course or DEFAULT_COURSE, settings.pass_mark)

    @property
    def items(self) -> dict[str, CourseItem]:
        return self.contents.of(self.course).items

    def with_course(self, event: Event) -> Event:
        if self.course == DEFAULT_COURSE or "course" in event.model_fields_set:
            return event
        return event.model_copy(update={"course": self.course})


def load_rules(settings: RecordSettings) -> Rules:
    """The rules that the settings give, with the items of their tables."""
    return Rules.of(settings)._replace(contents=read_flags(settings).contents)
