"""A course's items and the order of its skills, as its authors give them."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from learnstream.schemas import questions as schemas
from learnstream.schemas.errors import InputError

Candidate = tuple[str | None, tuple[str, ...]]
"""(item, skills) of a question that a tutor might ask."""


BySkills = dict[tuple[str, ...], list[str]]


def by_skills(items: Iterable[tuple[str, tuple[str, ...]]]) -> BySkills:
    """The items that have each set of skills, in the order given."""
    groups: BySkills = {}
    for item, skills in items:
        groups.setdefault(skills, []).append(item)
    return groups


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
        self.by_skills = by_skills(self.items.items())
        self.requires = {skill: tuple(needed) for skill, needed in (requires or {}).items()}
        try:
            order = list(TopologicalSorter(self.requires).static_order())
        except CycleError as error:
            circle = " requires ".join(map(repr, reversed(error.args[1])))
            raise InputError(f"the prerequisites form a cycle: {circle}") from None
        self.chain_after = dict.fromkeys(order, 0)
        """For each skill, the length of the longest chain of skills that wait for it."""
        for skill in reversed(order):
            for needed in self.requires.get(skill, ()):
                self.chain_after[needed] = max(
                    self.chain_after[needed], self.chain_after[skill] + 1
                )

    def questions(self, candidates: Iterable[schemas.Candidate]) -> list[Candidate]:
        """Each candidate's item and skills. One that names no skills has those of its item."""
        return [(one.item, one.skills or self.items.get(one.item or "", ())) for one in candidates]
