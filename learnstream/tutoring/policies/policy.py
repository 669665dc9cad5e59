"""The interface that every stopping policy shares."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Protocol

from learnstream.models.arrays import Bools
from learnstream.schemas.outputs import Reason
from learnstream.schemas.settings import PolicySettings, Settings
from learnstream.tutoring.outlook import Outlook

Stop = tuple[Reason | None, int]
"""Why a student is stopped, if at all, and how many answers in a row have spoken against it."""


class Grounds(Protocol):
    """What was known when a stop began: a published `Decision`, or a stored one."""

    @property
    def reason(self) -> Reason | None: ...
    @property
    def attempts(self) -> int: ...
    @property
    def forecast(self) -> float | None: ...
    @property
    def p_mastery(self) -> float | None: ...


@dataclass(frozen=True)
class Policy(ABC):
    """Decides after each first attempt, for each skill that the answer names."""

    settings: PolicySettings
    own_settings: ClassVar[type[Settings]] = PolicySettings
    """The settings that it may read. Changing one of these, and no other, needs a rebuild."""
    needs_mastery: ClassVar[bool] = False
    declares_mastery: ClassVar[bool] = True
    """Whether `mastered` is among its reasons."""
    keeps_stops: ClassVar[bool] = False
    """Whether a stop may outlast the condition that began it."""
    rests_on: ClassVar[str] = "forecast"
    """The figure of a skill's status that best accounts for its stops."""

    @abstractmethod
    def reasons(self, outlook: Outlook) -> list[Reason | None]:
        """For each pair, the reason for which a stop would begin now."""

    def settle(self, held: Stop, found: Reason | None, correct: bool) -> Stop:
        """The stop after an answer, given the one held before it and what `reasons` found."""
        return found, 0

    def explain(self, stop: Grounds) -> str:
        """One sentence for a teacher, with the rule that began the stop.

        By default it quotes the first line of the policy's docstring.
        """
        rule = (type(self).__doc__ or "").partition("\n")[0]
        return f"The rule was: {rule[:1].lower()}{rule[1:]}" if rule else "Its rule was met."


def where(stops: Bools, reason: Reason) -> list[Reason | None]:
    """`reason` for the pairs that stop."""
    return [reason if stop else None for stop in stops.tolist()]
