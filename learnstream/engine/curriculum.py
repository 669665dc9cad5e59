"""A course's items and the order of its skills, as its authors give them."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from learnstream.schemas.errors import InputError
from learnstream.schemas.questions import Candidate


class Curriculum:
    """The skills of each item, and the skills that each skill requires first.

    >>> Curriculum({"q1": ["count"], "q2": ["add"]}, {"add": ["count"]}).requires["add"]
    ('count',)
    """

    def __init__(
        self,
        items: Mapping[str, Iterable[str]] | None = None,
        requires: Mapping[str, Iterable[str]] | None = None,
    ) -> None:
        self.items = {item: tuple(skills) for item, skills in (items or {}).items()}
        self.requires = {skill: tuple(needed) for skill, needed in (requires or {}).items()}
        try:
            TopologicalSorter(self.requires).prepare()
        except CycleError as error:
            circle = " requires ".join(map(repr, reversed(error.args[1])))
            raise InputError(f"the prerequisites form a cycle: {circle}") from None

    def questions(
        self, candidates: Iterable[Candidate]
    ) -> list[tuple[str | None, tuple[str, ...]]]:
        """Each candidate's item and skills. One that names no skills has those of its item."""
        return [(one.item, one.skills or self.items.get(one.item or "", ())) for one in candidates]
