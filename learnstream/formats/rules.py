"""The rules that complete every event, in a file or live: its course and its item's skills."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from learnstream.formats.sheets.course import CourseItem, read_items
from learnstream.formats.sources import Source
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import DEFAULT_COURSE, Event
from learnstream.schemas.reading import RecordSettings

_Event = TypeVar("_Event", bound=EventStruct)


class Rules(NamedTuple):
    """`RecordSettings` with the item-to-skills table loaded."""

    course: str = DEFAULT_COURSE
    item_skills: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    pass_mark: float | None = None
    items: Mapping[str, CourseItem] = MappingProxyType({})

    @property
    def choices(self) -> dict[str, int | None]:
        """Each item's number of options."""
        return {name: item.choices for name, item in self.items.items()}

    def with_course(self, event: Event) -> Event:
        if self.course == DEFAULT_COURSE or "course" in event.model_fields_set:
            return event
        return event.model_copy(update={"course": self.course})

    def with_skills(self, event: _Event) -> _Event:
        answer: EventStruct = event
        skills = answer.type == "response" and not answer.skills and self._skills_of(answer.item)
        return replace(event, skills=skills) if skills else event

    def completed(self, event: Event) -> Event:
        """Both rules, for an event that is still being validated."""
        event = self.with_course(event)
        skills = event.type == "response" and not event.skills and self._skills_of(event.item)
        return event.model_copy(update={"skills": skills}) if skills else event

    def _skills_of(self, item: str | None) -> tuple[str, ...]:
        return self.item_skills.get(item or "", ())


def load_rules(settings: RecordSettings, table: Source | None = None) -> Rules:
    """The rules that the settings give. `table` stands in for the file of items that they name."""
    table = settings.item_skills if table is None else table
    items = {} if table is None else read_items(table, settings)
    skills = {name: item.skills for name, item in items.items() if item.skills}
    return Rules(settings.course or DEFAULT_COURSE, skills, settings.pass_mark, items)
