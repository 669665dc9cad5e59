"""What a state that is worked out again takes over from the one that it replaces."""

from collections.abc import Mapping

from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learnt
from learnstream.engine.state import LastDecision, SkillState, StudentState
from learnstream.engine.timeline import Timeline
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Decision


def succeed(
    engine: Engine, key: StudentKey, old: StudentState, new: StudentState, learnt: Learnt | None
) -> tuple[StudentState, list[Decision]]:
    """A derived state as it takes the old one's place, and its decisions that are news.

    A skill that had a decision and now has none gets one that lifts the stop. If it has no answers
    left, it stays in the state for this alone.
    """
    derivations = old.timeline.derivations if old.timeline else 0
    timeline = replace(new.timeline or Timeline(), derivations=derivations + 1)
    # With every event that named a group voided, the teacher must still hear that stops are lifted.
    new = replace(new, group=new.group or old.group, timeline=timeline, skills=dict(new.skills))
    stops = {
        name: was.decision.event_id
        for name, was in old.skills.items()
        if was.decision and not (name in new.skills and new.skills[name].decision)
    }
    for name, lift in lifts(engine, key, new, stops, learnt).items():
        new.skills[name] = replace(new.skills.get(name, SkillState(knowledge=b"")), decision=lift)
    return new, [
        decision.model_copy(update={"group": new.group})
        for decision in engine.decisions(key, new)
        if decision.reason != (was.reason if (was := old.skills.get(decision.skill)) else None)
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
