"""What the other statements of a record, or of a read's files, say about each one."""

from dataclasses import dataclass, field
from typing import Any

from learnstream.formats.rules import Rules
from learnstream.formats.summary import Summary


@dataclass
class Context:
    """Filled by a look at all the statements before any is read."""

    rules: Rules
    summary: Summary
    from_files: bool
    """Files may hold what a record store would refuse, since a note can say how it was read."""
    entities: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Caliper: the description of each IRI."""
    first_grades: dict[str, tuple[int, str]] = field(default_factory=dict)
    """Caliper: the time and id of the earliest grade of each attempt."""
    containers: set[tuple[str, str]] = field(default_factory=set)
    """xAPI: each student, with each parent of the questions that they answered."""
    voided: dict[str, str | None] = field(default_factory=dict)
    """xAPI: each id that a void names, with that statement's student if it is at hand."""
