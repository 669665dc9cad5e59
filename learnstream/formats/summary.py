"""The line that ends every read."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Event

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
    _value_kinds: set[tuple[str, type]] = field(default_factory=set)

    def count(self, event: Event, step: int = 1) -> None:
        self.types[event.type] += step
        if event.type != "resume":
            self._value_kinds.update([(name, type(value)) for name, value in event.values.items()])
        if event.type == "response":
            self.without_skill += step * (not event.skills)
            if event.attempt == 1:
                self.first_attempts += step
                self.right += step * event.correct

    def note(self, remark: str) -> None:
        if remark not in self.notes:
            self.notes.append(remark)

    def line(self, what: str) -> str:
        aside = "; ".join(f"{reason} ({n:,})" for reason, n in self.set_aside.items())
        read = f"Read {what} from {listed(self.sources, _SOURCES_SHOWN)}"
        parts = [read, f"Set aside: {aside or 'nothing'}", *self.notes]
        kinds = self._value_kinds
        if mixed := sorted(name for name, kind in kinds if kind is str and (name, float) in kinds):
            parts.append(f"Values with text among their numbers: {listed(mixed)}")
        return ". ".join(parts) + "."

    def __str__(self) -> str:
        parts = [
            counted(self.types[kind], kind)
            for kind in ("action", "profile", "resume")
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


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str], most: int = _NAMES_SHOWN) -> str:
    every = [" ".join(name.split()) for name in dict.fromkeys(names) if name]
    more = f" and {len(every) - most} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more


def shown(text: str) -> str:
    """A user's text, quoted and cut short for a message."""
    return repr(text if len(text) <= _TEXT_SHOWN else text[:_TEXT_SHOWN] + "...")
