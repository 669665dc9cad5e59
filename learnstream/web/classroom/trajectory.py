"""One student over time: their answers, their stops in plain words, and their expected score."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from learnstream.engine.explanation import split_score
from learnstream.engine.history import Arrival
from learnstream.engine.outcomes import Applied
from learnstream.engine.state import LastDecision, SkillState
from learnstream.engine.view import View
from learnstream.schemas.outputs import Decision, Reason
from learnstream.tutoring.policies.policy import Policy
from learnstream.web.classroom.progress import ON_ONE_SKILL, moment
from learnstream.web.classroom.summary import NEVER_ASKED, ClassSummary
from learnstream.web.classroom.views import Answer, Fading, SkillStory, Trajectory

_MOST_SCORES = 200
_VERDICTS: dict[Reason | None, str] = {"mastered": "Mastered", "wheel_spinning": "Stuck"}
_RESUMED = "Practice was resumed, and the count of answers began again."
_WITHDRAWN = "Practice went on, after a rest or because newer answers spoke against the stop."


class Change(NamedTuple):
    """A stop or its end, in a teacher's words."""

    seq: int
    at: datetime | None
    text: str


class History:
    """A student's corrected history, as the models read it today."""

    def __init__(self, outcomes: Iterable[tuple[Arrival, Applied]], policy: Policy) -> None:
        self._policy = policy
        self.answers: list[tuple[datetime, bool]] = []
        self.by_skill: defaultdict[str, list[Answer]] = defaultdict(list)
        self._decided: defaultdict[str, list[tuple[datetime, Decision]]] = defaultdict(list)
        self._resumes: defaultdict[str, list[Change]] = defaultdict(list)
        self._lengths: dict[tuple[str, str], int] = {}
        """By skill and event id: how long `by_skill` was just after that event."""
        scores: list[tuple[int, float, datetime]] = []
        for (event, arrived_at), outcome in outcomes:
            at = event.timestamp or datetime.fromtimestamp(arrived_at or 0, UTC)
            record, correct = outcome.record, None
            if forecast := record.posttest:
                scores.append((record.seq, forecast.expected_score, at))
            if event.type == "response" and event.attempt == 1:
                correct = event.correct
                self.answers.append((at, correct))
            elif event.type == "resume":
                for name in event.skills:
                    self._resumes[name].append(Change(record.seq, at, _RESUMED))
            else:
                continue
            for name, skill in (record.skills or {}).items():
                self.by_skill[name].append(
                    Answer(at=at, correct=correct, p_correct=skill.p_correct, reason=skill.reason)
                )
                self._lengths[name, event.event_id] = len(self.by_skill[name])
            for decision in outcome.decisions:
                self._decided[decision.skill].append((at, decision))
        # Counted back from the end, so that the line ends on the latest score.
        self.scores = scores[:: -(len(scores) // _MOST_SCORES + 1)][::-1]

    def changes(self, skill: str, last: LastDecision | None) -> list[Change]:
        """The skill's resumes and stops, oldest first, ending on the decision that stands.

        A model that has learnt since may read the same answers differently. Earlier stops are told
        only where today's reading ends on the decision that the tutor really got.
        """
        changes = list(self._resumes[skill])
        if last:
            decided = self._decided[skill]
            ends = [(one.event_id, one.reason) for _, one in decided[-1:]]
            earlier = decided[:-1] if ends == [(last.event_id, last.reason)] else []
            stops: list[tuple[datetime | None, Decision | LastDecision]]
            stops = [*earlier, (moment(last.at), last)]
            changes += [
                Change(stop.seq, at, self._stopped(skill, stop) if stop.reason else _WITHDRAWN)
                for at, stop in stops
                # A stop that was lifted with the count at zero was resumed, and is told already.
                if stop.reason or stop.attempts
            ]
        return sorted(changes, key=lambda change: change.seq)

    def why(self, skill: str, stop: Decision | LastDecision) -> str:
        """The policy's reason, after the student's own count at a stop that is no mastery."""
        before = self.by_skill[skill][: self._lengths.get((skill, stop.event_id), 0)]
        last = [bool(one.correct) for one in before[-min(stop.attempts, ON_ONE_SKILL.window) :]]
        count = f"{sum(last)} of the last {len(last)} answers were right. "
        return count * bool(last and stop.reason != "mastered") + self._policy.explain(stop)

    def since(self, skill: str, stop: LastDecision) -> str:
        """The count of the answers that came after the stop, if any did."""
        own = self.by_skill[skill]
        later = [
            bool(one.correct) for one in own[self._lengths.get((skill, stop.event_id), len(own)) :]
        ]
        return f" Since then: {sum(later)} of {len(later)} right." if later else ""

    def _stopped(self, skill: str, stop: Decision | LastDecision) -> str:
        answers = f"{stop.attempts} answer{'s' * (stop.attempts != 1)}"
        return f"{_VERDICTS.get(stop.reason, 'Stopped')} after {answers}. {self.why(skill, stop)}"


def trajectory(
    summary: ClassSummary, view: View, outcomes: Iterable[tuple[Arrival, Applied]]
) -> Trajectory:
    """The page of a summary's only student, from their state and their history's outputs."""
    policy, progress = view.course.policy, summary.progress_of(0)
    status, history = view.status(progress), History(outcomes, policy)
    earned = dict(zip(progress, summary.pairs["earned"].tolist(), strict=True))

    def story(name: str, skill: SkillState) -> SkillStory:
        stop = skill.decision if skill.reason else None
        changes = history.changes(name, skill.decision)
        return SkillStory(
            name=name,
            standing=progress[name],
            earned=earned[name],
            status=status.skills[name],
            chance=Fading(today=status.skills[name].p_correct, was=skill.p_correct),
            practised_at=moment(skill.practised_at),
            why=history.why(name, stop) + history.since(name, stop) if stop else None,
            stopped_at=moment(stop.at) if stop else None,
            stopped_seq=stop.seq if stop else None,
            answers=history.by_skill[name],
            stops=[change.text for change in changes],
            stop_times=[change.at for change in changes],
        )

    skills = {name: view.state.skills.get(name, NEVER_ASKED) for name in progress}
    test = summary.test if summary.started[0] else None
    latest_first = sorted(progress, key=lambda name: -(skills[name].practised_at or 0))
    return Trajectory(
        **dict(summary.glance(0)),
        answers=history.answers,
        skills=[story(name, skills[name]) for name in latest_first],
        rests_on=policy.rests_on,
        maximum_score=summary.maximum_score,
        posttest=status.posttest if test else None,
        scores=[(seq, score) for seq, score, _ in history.scores],
        score_times=[at for _, _, at in history.scores],
        explanation=split_score(test, view.course.play([view.state.play])[0])[1] if test else [],
    )
