"""A skill's life: what happens to one student's skill over months, under any policy and model.

                     ┌──── lapse ─────┐
                     ▼                │
    new ──────► practising ──► mastered ◄──► due
                  │    ▲
                  ▼    │ an answer from `retry_at` on, or a resume
                 set aside ──► retry

A policy only says when one *run* of practice ends. Times are Unix times.
"""

from typing import Literal, Protocol

from learnstream.schemas.outputs import Reason

Stage = Literal["new", "practising", "mastered", "due", "set_aside", "retry"]

_DAY = 24 * 3600


class Life(Protocol):
    """The fields of the engine's `SkillState` that make up a life. They are described there."""

    history: int
    practised_at: float | None
    review_at: float | None
    retry_at: float | None
    mastered_at: float | None
    earned: bool
    lapsed: bool
    doing_well: bool

    @property
    def reason(self) -> Reason | None: ...
    @property
    def is_practised(self) -> bool: ...


def stage(skill: Life | None, at: float) -> Stage:
    """Where the skill stands at that moment."""
    if skill is None or not skill.is_practised:
        return "new"
    if (reason := skill.reason) is None:
        return "practising"
    has_come = (moment := comes_back_at(skill)) is not None and moment <= at
    if reason == "mastered":
        return "due" if has_come else "mastered"
    return "retry" if has_come else "set_aside"


def comes_back_at(skill: Life) -> float | None:
    """When a stopped skill is to be asked again: its review, or its retry."""
    if skill.reason in (None, "mastered"):
        return skill.review_at
    return skill.retry_at or (skill.practised_at and skill.practised_at + _DAY)


def is_met(skill: Life | None) -> bool:
    """Whether other skills may build on it. Neither a lapse nor a resume locks them again."""
    return skill is not None and (skill.earned or skill.reason == "mastered")


def is_stuck(skill: Life | None) -> bool:
    """Whether practice was stopped without mastery, and not because it was going well."""
    return skill is not None and skill.reason not in (None, "mastered") and not skill.doing_well


def has_lapsed(skill: Life | None) -> bool:
    """Whether wrong answers have ended a mastery that is not yet regained."""
    return skill is not None and skill.lapsed


def review_failed(skill: Life | None) -> bool:
    """Whether the skill is mastered and its latest answer was wrong."""
    return skill is not None and skill.reason == "mastered" and not skill.history & 1
