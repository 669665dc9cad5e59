"""The summary of a read, and the wording of lists and counts in messages."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.identity import StudentKey

_NAMES_SHOWN = 200
_SOURCES_SHOWN = 4
_TEXT_SHOWN = 60


class SetAside(InputError):
    """A sound record that is no event of a student. A file counts it and goes on."""


@dataclass
class Summary:
    """What was read, what was set aside and why, and what was assumed."""

    sources: list[str] = field(default_factory=list)
    students: int = 0
    types: Counter[str] = field(default_factory=Counter)
    first_attempts: int = 0
    right: int = 0
    without_skill: int = 0
    numbered: int = 0
    """Events whose ids come from their row numbers."""
    set_aside: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    uncounted: Counter[str] = field(default_factory=Counter)
    """What looked like answers and was kept as actions, by the reason."""
    why_no_answers: dict[str, None] = field(default_factory=dict)
    """Said only if there turn out to be none."""
    questions: set[str] = field(default_factory=set)
    """The headings of the grade sheets that were read as logs."""
    reused: dict[str, None] = field(default_factory=dict)
    """Items under which different questions were asked."""
    _skills: dict[str, None] = field(default_factory=dict)

    def count(self, event: EventStruct, times: int) -> None:
        self.types[event.type] += times
        if times and event.type == "response":
            self._skills.update(dict.fromkeys(event.skills))
            self.without_skill += times * (not event.skills)
            if event.attempt == 1:
                self.first_attempts += times
                self.right += times * event.correct

    def conclude(self, students: Sequence[StudentKey], value_kinds: set[tuple[str, type]]) -> None:
        """Add the notes that need all events to have been counted."""
        self.students = len(students)
        if self.uncounted:
            self.note(f"Kept as actions, and not counted as answers: {_tally(self.uncounted)}")
        if self.reused:
            self.note(
                "Different questions share an id, so they count as one item and may count as "
                f"retries: {listed(self.reused, _SOURCES_SHOWN)}"
            )
        for what, names in (("Skills", self._skills), ("Students", [id_ for _, id_ in students])):
            if alike := _alike(names):
                pairs = listed(alike, _SOURCES_SHOWN)
                self.note(f"{what} that differ only in case or spacing were kept apart: {pairs}")
        texts = {name for name, kind in value_kinds if kind is str}
        if mixed := sorted(name for name in texts if (name, float) in value_kinds):
            self.note(f"Values with text among their numbers: {listed(mixed)}")

    def note(self, remark: str) -> None:
        if remark not in self.notes:
            self.notes.append(remark)

    def line(self, what: str) -> str:
        read = f"Read {what} from {listed(self.sources, _SOURCES_SHOWN)}"
        parts = [read, f"Set aside: {_tally(self.set_aside) or 'nothing'}", *self.notes]
        if self.why_no_answers and not self.types["response"]:
            parts.append(f"No answers: {listed(self.why_no_answers, _SOURCES_SHOWN)}")
        return ". ".join(parts) + "."

    def __str__(self) -> str:
        parts = [
            counted(self.types[kind], "enrolment" if kind == "enrol" else kind)
            for kind in (
                "action",
                "profile",
                "resume",
                "void",
                "regrade",
                "rename",
                "enrol",
                "result",
            )
            if self.types[kind]
        ]
        if answers := self.types["response"]:
            facts = [f"{self.right:,} right"]
            if self.first_attempts != answers:
                facts = [
                    counted(self.first_attempts, "first attempt"),
                    f"{self.right:,} of them right",
                ]
            if self.without_skill:
                facts.append(f"{self.without_skill:,} with no skill")
            parts.insert(0, f"{counted(answers, 'answer')} ({', '.join(facts)})")
        return self.line(
            f"{', '.join(parts) or 'no events'} of {counted(self.students, 'student')}"
        )


def _tally(reasons: Counter[str]) -> str:
    return "; ".join(f"{reason} ({count:,})" for reason, count in reasons.items())


def _alike(names: Iterable[str]) -> list[str]:
    firsts: dict[str, str] = {}
    pairs = ((firsts.setdefault("".join(name.casefold().split()), name), name) for name in names)
    return [f"{shown(first)} and {shown(name)}" for first, name in pairs if first != name]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str], most: int = _NAMES_SHOWN) -> str:
    every = [" ".join(name.split()) for name in dict.fromkeys(names) if name]
    more = f" and {len(every) - most} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more


def shown(text: str) -> str:
    """A user's text, quoted and cut short for a message."""
    return repr(text if len(text) <= _TEXT_SHOWN else text[:_TEXT_SHOWN] + "...")
