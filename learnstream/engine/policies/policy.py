"""The interface that every stopping policy shares."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from learnstream.engine.arrays import Bools
from learnstream.engine.outlook import Outlook
from learnstream.schemas.outputs import Reason
from learnstream.schemas.settings import PolicySettings

Stop = tuple[Reason | None, int]
"""Why a student is stopped, if at all, and how many answers in a row have spoken against it."""


@dataclass(frozen=True)
class Policy(ABC):
    """Decides after each first attempt, for each skill that the answer names."""

    settings: PolicySettings
    needs_mastery: ClassVar[bool] = False

    @abstractmethod
    def reasons(self, outlook: Outlook) -> list[Reason | None]:
        """For each pair, the reason for which a stop would begin now."""

    def settle(self, held: Stop, found: Reason | None, correct: bool) -> Stop:
        """The stop after an answer, given the one held before it and what `reasons` found."""
        return found, 0


def where(stops: Bools, reason: Reason) -> list[Reason | None]:
    """`reason` for the pairs that stop."""
    return [reason if stop else None for stop in stops.tolist()]
