"""What the other statements of a record, or of a read's files, say about each one."""

import math
from dataclasses import dataclass, field
from typing import Any

from learnstream.formats.ids import digest, microseconds
from learnstream.formats.rules import Rules
from learnstream.formats.statements.fields import Fields
from learnstream.formats.summary import Summary


@dataclass
class Context:
    """Facts gathered by a look at all the statements before any is read."""

    rules: Rules
    summary: Summary
    from_files: bool
    """Files may hold what a record store would refuse, since a note can say how it was read."""
    entities: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Caliper: the description of each IRI."""
    first_grades: dict[str, tuple[int, str]] = field(default_factory=dict)
    """The time and id of the earliest grade of each attempt."""
    containers: set[tuple[str, str]] = field(default_factory=set)
    """xAPI: each student, with each parent of the questions that they answered."""
    voided: dict[str, str | None] = field(default_factory=dict)
    """xAPI: each id that a void names, with that statement's student if it is at hand."""
    questions: dict[str, Any] = field(default_factory=dict)
    """xAPI: the first description of each item."""

    def note_grade(self, fields: Fields) -> None:
        """Note an event's fields, if they are the earliest grade of an attempt so far."""
        if (attempt := fields.get("attempt_id")) and isinstance(fields.get("event_id"), str):
            time = microseconds(fields.get("timestamp"))
            if time < self.first_grades.get(attempt, (math.inf,))[0]:
                self.first_grades[attempt] = (time, fields["event_id"])

    def graded_once(self, fields: Fields) -> Fields:
        """The fields; or a regrade's, if their attempt has an earlier grade."""
        _, first = self.first_grades.get(fields.get("attempt_id", ""), (0, None))
        if first in (None, fields.get("event_id")):
            return fields
        kept = fields.keys() & {"event_id", "student_id", "timestamp", "correct"}
        return {name: fields[name] for name in kept} | {"type": "regrade", "target": first}


def attempt_id(*parts: object) -> str:
    """A short name for the attempt that these parts single out."""
    return f"{digest(ascii(parts).encode()):016x}"
