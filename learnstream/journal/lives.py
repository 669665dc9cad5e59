"""What a state that is worked out again inherits: the lives of its skills.

A tutor stops asking at the threshold, so the same answers, judged under later parameters, would
lose many masteries. A *life* is a `SkillState` less what its answers and the models give. It holds
for as long as the skill's own answers are those of its `tally`.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learnt
from learnstream.engine.state import NO_TALLY, LastDecision, SkillState, StudentState
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Decision

Lives = Mapping[str, SkillState]

NO_LIFE = SkillState(knowledge=b"")
_WORKED_OUT = (
    *("knowledge", "online", "p_correct"),
    *("attempts", "history", "items", "answered_at", "practised_at", "tally"),
)
_BLANK = {name: getattr(NO_LIFE, name) for name in _WORKED_OUT if name != "tally"}
_CONTRADICTING_FORECAST = 0.5
_LIVES_IN_A_RECORD = 200


class Handover(NamedTuple):
    """The order to take over lives from before a rebuild, or from another host or account.

    One with a `number` counts like that derivation, and announces what it changes.
    """

    student: Hashable
    number: int
    key: StudentKey | None
    lives: Lives
    is_foreign: bool
    """Whether they were decided under other models or settings."""


def lives_of(state: StudentState) -> dict[str, SkillState]:
    """The state's lives. Of a release that kept no tallies, only the masteries count."""
    lives = {}
    for name, skill in state.skills.items():
        if skill.tally != NO_TALLY:
            lives[name] = replace(skill, **_BLANK)
        elif skill.decision and skill.reason == "mastered":
            lives[name] = _mastery(skill.decision, skill.review_at)
    return lives


def masteries_to_copy(state: StudentState) -> dict[str, SkillState]:
    """For an account that gets copies of the student's events, which have other ids."""
    return {
        name: replace(life, tally=replace(life.tally, checksum=None))
        for name, life in lives_of(state).items()
        if life.reason == "mastered"
    }


def announced_masteries(decisions: Iterable[Decision]) -> dict[str, SkillState]:
    """What a student's latest decisions tell of their lives, where their state is lost."""
    return {
        one.skill: _mastery(
            LastDecision(
                *(one.reason, one.event_id, one.seq, one.attempts),
                *(one.p_correct, one.p_mastery, one.group, one.forecast),
            ),
            one.review_at.timestamp() if one.review_at else None,
        )
        for one in decisions
        if one.reason == "mastered"
    }


def in_records(lives: Lives) -> Iterator[dict[str, SkillState]]:
    """The lives in parts that fit a record of the journal."""
    left = iter(lives.items())
    while part := dict(islice(left, _LIVES_IN_A_RECORD)):
        yield part


def inherit(
    engine: Engine,
    key: StudentKey,
    state: StudentState,
    lives: Lives,
    learnt: Learnt | None,
    is_foreign: bool = False,
) -> StudentState:
    """The state with each of these lives that still holds.

    Of foreign ones it takes only the masteries, less those that this engine clearly contradicts.
    """
    skills = state.skills
    renamed = {
        life.tally: life
        for name, life in lives.items()
        if life.tally not in (NO_TALLY, skills.get(name, NO_LIFE).tally)
    }
    present = state.timeline.renamed if state.timeline else {}
    # A name that another skill has since been given stands for that skill.
    former = sorted(lives.keys() & present.keys() - {*present.values()})
    taken = {}
    for name, skill in skills.items():
        names = (name, *(old for old in former if present[old] == name))
        holding = (lives[one] for one in names if one in lives and _holds(lives[one], skill))
        life = next(holding, renamed.get(skill.tally))
        if life and (life.reason == "mastered" or not is_foreign):
            taken[name] = life
    if is_foreign and (doubted := [name for name in taken if skills[name].reason != "mastered"]):
        for name, now in engine.view(key, state, learnt).status(doubted).skills.items():
            if (now.forecast or now.p_correct) < _CONTRADICTING_FORECAST:
                del taken[name]
    given = {name: _with_life(skills[name], life, state.seq) for name, life in taken.items()}
    return replace(state, skills=skills | given)


def succeed(
    engine: Engine, key: StudentKey, old: StudentState, new: StudentState, learnt: Learnt | None
) -> tuple[StudentState, list[Decision]]:
    """A state of a new generation as it takes the old one's place, and its decisions that are news.

    A skill that had a decision and now has none gets one that lifts the stop. If it has no answers
    left, it stays in the state for this alone.
    """
    # With every event that named a group voided, the teacher must still hear that stops are lifted.
    # But a mistaken enrolment that is voided must leave its teacher nothing to read.
    is_unenrolled = old.enrolled and (new.seq or not old.skills)
    group = new.group or (None if is_unenrolled else old.group)
    new = replace(new, group=group, skills=dict(new.skills))
    stops = {
        name: was.decision.event_id
        for name, was in old.skills.items()
        if was.decision and not new.skills.get(name, NO_LIFE).decision
    }
    for name, lift in lifts(engine, key, new, stops, learnt).items():
        new.skills[name] = replace(new.skills.get(name, NO_LIFE), decision=lift)
    return new, [
        decision.model_copy(update={"group": new.group})
        for decision in engine.decisions(key, new)
        if decision.reason != old.skills.get(decision.skill, NO_LIFE).reason
    ]


def lifts(
    engine: Engine,
    key: StudentKey,
    state: StudentState,
    stops: Mapping[str, str],
    learnt: Learnt | None,
) -> dict[str, LastDecision]:
    """Decisions that lift stops which this state does not have.

    `stops` gives each skill the id of the event that its stop named, which its lift names too.
    """
    statuses = engine.view(key, state, learnt).status(stops).skills if stops else {}
    return {
        name: LastDecision(
            reason=None,
            event_id=stops[name],
            seq=state.seq,
            attempts=now.attempts,
            p_correct=now.p_correct,
            p_mastery=now.p_mastery,
            group=state.group,
            forecast=now.forecast,
        )
        for name, now in statuses.items()
    }


def _mastery(decision: LastDecision, review_at: float | None) -> SkillState:
    return replace(
        NO_LIFE, decision=decision, review_at=review_at, earned=True, mastered_at=decision.at
    )


def _holds(life: SkillState, skill: SkillState) -> bool:
    """Whether the answers are the same, or are better and yet would lose a mastery."""
    was, now = life.tally, skill.tally
    if was == now:
        return now != NO_TALLY
    if life.reason != "mastered" or skill.reason == "mastered" or not now.right:
        return False
    if was == NO_TALLY:
        return True
    gained, spared = now.right - was.right, was.wrong - now.wrong
    is_better = min(gained, spared) >= 0 and (gained + spared > 0 or was.checksum is None)
    return is_better and now.resumes == was.resumes


def _with_life(skill: SkillState, life: SkillState, seq: int) -> SkillState:
    kept = replace(life, **{name: getattr(skill, name) for name in _WORKED_OUT})
    kept.run_from = min(kept.run_from, kept.attempts)
    # Voids shorten a history, and a tutor would ignore the next decision if its `seq` were lower.
    if kept.decision and kept.decision.seq > seq:
        kept.decision = replace(kept.decision, seq=seq)
    return kept
