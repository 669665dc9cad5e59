"""A skill's life: what happens to one student's skill over months, under any policy and model.

                     ┌──── lapse ─────┐
                     ▼                │
    new ──────► practising ──► mastered ◄──► due
                  │    ▲
                  ▼    │ an answer from `retry_at` on, or a resume
                 set aside ──► retry

A policy only says when one *run* of practice ends. Times are Unix times.
"""

from collections.abc import Iterable, Sequence
from math import inf
from typing import Any, Literal, Protocol

from learnstream.models.online.rows import ATTEMPTS, FORECAST, HISTORY
from learnstream.schemas.outputs import Reason
from learnstream.tutoring.policies.policy import Policy
from learnstream.tutoring.recent import Recent
from learnstream.tutoring.review import review_time

Stage = Literal["new", "practising", "mastered", "due", "set_aside", "retry"]
Reading = Sequence[Any]
"""The models' numbers and the counts for a skill, just after an answer: see `rows.PAIR`."""

_HOUR, _DAY = 3600.0, 86400.0
SITTING = 6 * _HOUR
"""Answers on a skill that are closer than this belong to one visit."""
_SHORT_REST = 12 * _HOUR
"""After a visit with a wrong answer, the next review is in the next day's sitting."""
_RETRY_AFTER = 20 * _HOUR
"""Less than a day, so that a stop at the end of a lesson is over when the next one begins."""
_FAILED_TOO_OFTEN = 3
_SPARED_ABOVE = 0.5
"""A forecast. Without it, a skill that is only asked beside a weaker one could never lapse."""


class Life(Protocol):
    """The fields of the engine's `SkillState` that make up a life. They are described there."""

    history: int
    """Like `is_practised`, it is up to date only between steps."""
    contrary: int
    review_at: float | None
    retry_at: float | None
    mastered_at: float | None
    earned: bool
    lapsed: bool
    doing_well: bool
    run_from: int
    wrong_at: float | None
    failed_reviews: int
    setbacks: int
    set_aside_at: float | None

    @property
    def reason(self) -> Reason | None: ...
    @property
    def decided_at(self) -> float | None: ...
    @property
    def is_practised(self) -> bool: ...


class EarlyAnswers(Protocol):
    """The fields of the engine's `StudentState` that `count_early` keeps."""

    early_answers: int
    early_at: float | None


# Reading a life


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
    # Undated answers get no `retry_at`, but a host knows when they came.
    return skill.retry_at or (skill.decided_at and _a_later_day(skill.decided_at))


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


def is_holding(skill: Life, asked_at: float) -> bool:
    """Whether the latest visit ended right, with no wrong answer that counted against the skill."""
    return skill.history & 1 == 1 and not _has_just_erred(skill, asked_at)


def keeps_fading(skill: Life | None) -> bool:
    """Whether so many reviews in a row have failed that practice is not making it last."""
    return skill is not None and skill.failed_reviews >= _FAILED_TOO_OFTEN


# Changing it. The engine publishes each new reason, and keeps it as the skill's decision.


def resume(skill: Life) -> None:
    """A teacher lifts the stop, and the counts return to zero. What was earned stays."""
    _begin_run(skill, 0)
    skill.failed_reviews, skill.setbacks, skill.set_aside_at = 0, 0, None


def count_early(student: EarlyAnswers, skills: Iterable[Life], at: float) -> None:
    """Count a first attempt if none of its skills was due. Work on a new skill starts again."""
    for skill in skills:
        if skill.reason is None and not skill.earned:
            student.early_answers = 0
        if skill.reason is None or (comes_back_at(skill) or inf) <= at:
            return
    is_same_sitting = at - (student.early_at or at) < SITTING
    student.early_answers, student.early_at = student.early_answers * is_same_sitting + 1, at


def retry(skill: Life, reading: Reading, at: float | None) -> bool:
    """Begin a run with this answer if the skill was set aside until now, and say so."""
    if skill.reason == "mastered" or not (at and (due := comes_back_at(skill)) and due <= at):
        return False
    _begin_run(skill, reading[ATTEMPTS] - 1)
    return True


def answer(
    skill: Life,
    policy: Policy,
    held: Reason | None,
    found: Reason | None,
    reading: Reading,
    together: Sequence[Reading],
    at: float | None,
) -> Reason | None:
    """The stop after a first attempt, given the one `held` and what the policy `found` in the run.

    `together` has the readings of all the item's skills, and `at` is the answer's timestamp.
    """
    correct = reading[HISTORY] & 1 == 1
    if held == "mastered" and not correct and policy.keeps_stops and _is_spared(reading, together):
        return held
    reason, skill.contrary = policy.settle((held, skill.contrary), found, correct)
    if held == "mastered":
        if at and skill.review_at and skill.review_at <= at and not _has_just_erred(skill, at):
            skill.failed_reviews = 0 if correct else skill.failed_reviews + 1
            reason = None if keeps_fading(skill) else reason
        if reason != "mastered":
            _begin_run(skill, reading[ATTEMPTS])
            skill.lapsed, reason = True, None
    if not correct:
        skill.wrong_at = at
    if reason == "mastered":
        if held != reason:
            _master(skill, at)
        skill.review_at = at and _next_review(skill, reading, at, correct)
    elif reason is None:
        skill.retry_at = None
    elif reason != held:
        _set_aside(skill, policy, reason, reading, at, is_new=held is None)
    return reason


def _is_spared(reading: Reading, together: Sequence[Reading]) -> bool:
    """Whether a wrong answer is put down to a weaker skill of its item."""
    return bool(reading[FORECAST] > max(min(one[FORECAST] for one in together), _SPARED_ABOVE))


def _begin_run(skill: Life, after_attempts: int) -> None:
    skill.run_from, skill.contrary, skill.review_at, skill.retry_at = after_attempts, 0, None, None


def _master(skill: Life, at: float | None) -> None:
    skill.earned, skill.mastered_at, skill.lapsed = True, skill.mastered_at or at, False
    skill.retry_at, skill.setbacks, skill.set_aside_at = None, 0, None


def _next_review(skill: Life, reading: Reading, at: float, correct: bool) -> float:
    """A right answer ends a review that was due, and a wrong one never puts it off."""
    due = review_time(at, reading)
    if _has_just_erred(skill, at):
        due = min(due, round(at) + _SHORT_REST)
    return due if correct else min(due, skill.review_at or due)


def _has_just_erred(skill: Life, at: float) -> bool:
    return skill.wrong_at is not None and at - skill.wrong_at < SITTING


def _set_aside(
    skill: Life, policy: Policy, reason: Reason, reading: Reading, at: float | None, is_new: bool
) -> None:
    run = Recent(reading[ATTEMPTS], reading[HISTORY]).since(skill.run_from)
    skill.doing_well = reason != "wheel_spinning" and run.is_going_well(reading[FORECAST])
    skill.retry_at = skill.retry_at or (at and _a_later_day(at))
    if not skill.doing_well:
        skill.setbacks, skill.set_aside_at = skill.setbacks + is_new, skill.set_aside_at or at
    else:
        skill.setbacks, skill.set_aside_at = 0, None
    if not policy.declares_mastery:
        skill.earned = True  # A stop is all that this skill can reach.
    # A stop that came while all went well is retried when a mastery would be reviewed.
    if at and skill.doing_well:
        skill.retry_at = max(_a_later_day(at), _next_review(skill, reading, at, True))


def _a_later_day(at: float) -> float:
    return max(round(at) + _RETRY_AFTER, (at // _DAY + 1) * _DAY)
