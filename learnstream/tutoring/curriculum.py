"""A course's items and the order of its skills, as its authors give them."""

from collections.abc import Collection, Container, Iterable, Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from learnstream.schemas import questions as schemas
from learnstream.schemas.errors import InputError

Candidate = tuple[str | None, tuple[str, ...]]
"""(item, skills) of a question that a tutor might ask."""

Bank = dict[str, dict[tuple[str, ...], list[str]]]
"""For each skill, its items, grouped by all the skills that they have."""

_NAMES_SHOWN = 5


def bank_of(items: Iterable[tuple[str, tuple[str, ...]]]) -> Bank:
    """Each skill's items, in the order given."""
    bank: Bank = {}
    for item, skills in items:
        for name in skills:
            bank.setdefault(name, {}).setdefault(skills, []).append(item)
    return bank


def named(skills: list[str]) -> str:
    """The first few, for a sentence."""
    more = f" and {len(skills) - _NAMES_SHOWN} more" if len(skills) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, skills[:_NAMES_SHOWN])) + more


class Curriculum:
    """The skills of each item, and the skills that each skill requires first.

    `choices` has the number of options of each item that states it, for placement. `known` has the
    skills of items that are not offered too, and a `retired` one is never chosen.

    >>> Curriculum({"q1": ["count"], "q2": ["add"]}, {"add": ["count"]}).requires["add"]
    ('count',)
    """

    def __init__(
        self,
        items: Mapping[str, Iterable[str]] | None = None,
        requires: Mapping[str, Iterable[str]] | None = None,
        placement: bool = False,
        choices: Mapping[str, int | None] | None = None,
        known: Mapping[str, tuple[str, ...]] | None = None,
        retired: Collection[str] = (),
    ) -> None:
        self.items = {item: tuple(skills) for item, skills in (items or {}).items()}
        self.known, self.retired = known or self.items, retired
        self.bank = bank_of(self.items.items())
        self.requires = {skill: tuple(needed) for skill, needed in (requires or {}).items()}
        self.placement, self.choices = placement, choices or {}
        try:
            self.order = list(TopologicalSorter(self.requires).static_order())
            """The skills that the prerequisites name, each after all that it requires."""
        except CycleError as error:
            circle = " requires ".join(map(repr, reversed(error.args[1])))
            raise InputError(f"the prerequisites form a cycle: {circle}") from None
        self.chain_after = dict.fromkeys(self.order, 0)
        """For each skill, the length of the longest chain of skills that wait for it."""
        for skill in reversed(self.order):
            for needed in self.requires.get(skill, ()):
                self.chain_after[needed] = max(
                    self.chain_after[needed], self.chain_after[skill] + 1
                )
        sizes = (sum(len(one) * len(own[one]) for one in own) for own in self.bank.values())
        self.breadth = len(self.bank.keys() | self.order) + max(sizes, default=0)
        """About the most that one choice goes through: every skill, and one skill's items."""

    @cached_property
    def spent(self) -> set[str]:
        """The skills whose items are all retired."""
        skills = {name for item in self.retired for name in self.known.get(item, ())}
        return skills - self.bank.keys()

    @property
    def note(self) -> str | None:
        """Skills with nothing to offer. It is no error, since candidates may bring more."""
        spent, notes = self.spent, []
        if names := sorted(spent):
            notes.append(
                f"Every item of {named(names)} is retired, so `next` offers no practice of it "
                "and cannot open the skills that require it."
            )
        strays = [name for name in self.order if name not in self.bank and name not in spent]
        if strays and self.items:
            notes.append(
                f"The prerequisites name {named(strays)}, which no item has. Check the spelling: "
                "such a skill's own rule does nothing, and it blocks the skills that require it."
            )
        return " ".join(notes) or None

    def with_prerequisites(self, skills: Iterable[str], down_to: Container[str] = ()) -> list[str]:
        """These skills and all that they require, but not what is only beneath `down_to`."""
        reached = list(seen := dict.fromkeys(skills))
        for name in reached:
            for needed in () if name in down_to else self.requires.get(name, ()):
                if needed not in seen:
                    seen[needed] = None
                    reached.append(needed)
        return reached

    def questions(self, candidates: Iterable[schemas.Candidate]) -> list[Candidate]:
        """Each candidate's item and skills. One that names no skills has those of its item."""
        return [(one.item, one.skills or self.known.get(one.item or "", ())) for one in candidates]
