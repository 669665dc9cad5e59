"""Reading a state without changing it."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from learnstream.engine.batch import Batch
from learnstream.engine.course import Course
from learnstream.engine.outlook import ModelRun, Reading, RunOutlook
from learnstream.engine.state import LastDecision, SkillState, StudentState
from learnstream.models.online.parameters import SharedParameters
from learnstream.models.online.rows import ATTEMPTS, FORECAST, KNOWN, P_CORRECT, P_MASTERY
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.limits import MAX_SKILLS_PER_ANSWER
from learnstream.schemas.output_structs import SkillRecord
from learnstream.schemas.outputs import (
    CandidateForecast,
    Decision,
    Reason,
    SkillStatus,
    StudentStatus,
)
from learnstream.schemas.workload import BATCH_WORK
from learnstream.tutoring.curriculum import Candidate
from learnstream.tutoring.outlook import Outlook

_AT_ONCE = BATCH_WORK // MAX_SKILLS_PER_ANSWER
"""How many questions a batch takes, whatever their skills."""


def skill_record(reading: Reading, skill: SkillState, reason: Reason | None) -> SkillRecord:
    """A skill's status, from its reading."""
    p_mastery = reading[P_MASTERY]
    return SkillRecord(
        reading[ATTEMPTS],
        reading[P_CORRECT],
        p_mastery if p_mastery == p_mastery else None,
        reading[KNOWN] > 0,
        reason is not None,
        reason,
        reading[FORECAST],
        moment(skill.review_at),
        moment(skill.retry_at),
        moment(skill.mastered_at),
        skill.failed_reviews,
    )


def moment(at: float | None) -> datetime | None:
    return datetime.fromtimestamp(at, UTC) if at else None


def as_renamed(candidates: Sequence[Candidate], state: StudentState) -> Sequence[Candidate]:
    """The questions with their skills under the student's present names."""
    if not (renamed := state.timeline and state.timeline.renamed):
        return candidates
    return [
        (item, tuple({renamed.get(name, name): None for name in skills}))
        for item, skills in candidates
    ]


def as_decision(
    course: Course, key: StudentKey, generation: int, skill: str, last: LastDecision
) -> Decision:
    """A stored decision as it is published."""
    return Decision(
        course=key[0],
        student_id=key[1],
        group=last.group,
        skill=skill,
        event_id=last.event_id,
        generation=generation,
        seq=last.seq,
        model=course.id,
        stop=last.reason is not None,
        reason=last.reason,
        policy=course.policy.settings.policy,
        attempts=last.attempts,
        p_correct=last.p_correct,
        p_mastery=last.p_mastery,
        forecast=last.forecast,
        review_at=moment(last.review_at),
        retry_at=moment(last.retry_at),
    )


class View(NamedTuple):
    """One student at one moment, under the given parameters. With no moment, nothing has faded."""

    course: Course
    key: StudentKey
    state: StudentState
    shared: SharedParameters | None
    at: datetime | None

    @property
    def skills(self) -> Mapping[str, SkillState]:
        """The student's skills. One that was renamed is also found under its former name."""
        skills, timeline = self.state.skills, self.state.timeline
        if not (timeline and timeline.renamed):
            return skills
        return skills | {old: skills[new] for old, new in timeline.renamed.items() if new in skills}

    @property
    def old_answer_came_at(self) -> float | None:
        timeline = self.state.timeline
        return timeline.lag.arrived_at if timeline and timeline.lag else None

    def status(self, skills: Iterable[str] | None = None) -> StudentStatus:
        """The post-test forecast, and these skills or else all that the student has practised."""
        state, model = self.state, self.course.bundle.posttest
        if skills is None:
            skills = (name for name, skill in state.skills.items() if skill.is_practised)
        return StudentStatus(
            course=self.key[0],
            student_id=self.key[1],
            group=state.group,
            generation=state.generation,
            seq=state.seq,
            model=self.course.id,
            skills=self._statuses(skills),
            posttest=model.read(self.course.play([state.play]))[0] if model else None,
        )

    def forecasts(self, candidates: Sequence[Candidate]) -> list[CandidateForecast]:
        """The chance of each question if it were asked next, with the status of its skills."""
        renamed = self.state.timeline.renamed if self.state.timeline else {}
        present = {name: renamed.get(name, name) for _, skills in candidates for name in skills}
        statuses = self._statuses(present.values())
        return [
            CandidateForecast(
                item=item,
                predicted=chance,
                known=known,
                skills={name: statuses[present[name]] for name in skills},
            )
            for (item, skills), (chance, known) in zip(
                candidates, self.chances(candidates), strict=True
            )
        ]

    def chances(self, candidates: Sequence[Candidate]) -> list[tuple[float, bool]]:
        """Each question's chance, and whether its item and skills are known."""
        candidates = as_renamed(candidates, self.state)
        return [
            (chance, known > 0)
            for start in range(0, len(candidates), _AT_ONCE)
            for chance, known in self._read(candidates[start : start + _AT_ONCE])[1].chances()
        ]

    def outlook(self, skill: str) -> Outlook:
        """What a policy would be asked about the skill, in one row."""
        batch, run = self._read([(None, (skill,))])
        return RunOutlook(run, [batch.skill_rows[0].state.run_from])

    def _statuses(self, names: Iterable[str]) -> dict[str, SkillStatus]:
        if not (typical := [(None, (name,)) for name in dict.fromkeys(names)]):
            return {}
        batch, run = self._read(typical)
        return {
            row.name: SkillStatus.model_validate(
                skill_record(reading, row.state, row.state.reason), from_attributes=True
            )
            for row, reading in zip(batch.skill_rows, run.readings, strict=True)
        }

    def _read(self, candidates: Sequence[Candidate]) -> tuple[Batch, ModelRun]:
        builder = self.course.builder(self.key[0], {self.key: self.state})
        batch = builder.imagine(self.key[1], candidates, self.at)
        return batch, ModelRun(self.course, builder.table, batch, self.shared)
