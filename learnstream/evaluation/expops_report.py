"""The output of `learnstream expops`."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from learnstream.evaluation.expops import MOST_QUESTIONS, Prescription, Run
from learnstream.models.bundle import Bundle
from learnstream.models.bundle_files import bundle_id
from learnstream.schemas.errors import InputError
from learnstream.schemas.outputs import Reason
from learnstream.schemas.settings import PolicySettings
from learnstream.training.parameter_table import ANY_OTHER_SKILL
from learnstream.training.progress import Progress
from learnstream.training.tables import Table, figure


class SameAnswer(BaseModel):
    """Where a student who always gives the same answer is stopped; null if never."""

    stopped_after: int | None
    reason: Reason | None

    @classmethod
    def of(cls, run: Run) -> "SameAnswer":
        return cls(stopped_after=run.stopped_after, reason=run.reason)

    def __str__(self) -> str:
        return f"{self.stopped_after} {self.reason}" if self.reason else "never"


class SkillPractice(BaseModel):
    """The practice prescribed for one skill: `expops.Expected`, and two constant students."""

    expops: float
    standard_error: float
    reasons: dict[Reason, float]
    never_stopped: float
    always_right: SameAnswer
    always_wrong: SameAnswer

    def cells(self) -> list[str]:
        ends = [*self.reasons.items(), ("never", self.never_stopped)]
        return [
            figure(self.expops, ".2f"),
            figure(self.standard_error, ".2f"),
            str(self.always_right),
            str(self.always_wrong),
            ", ".join(f"{end} {share:.0%}" for end, share in ends if share >= 0.005),
        ]


class ExpOpsReport(BaseModel):
    """Expected practice for each skill."""

    course: str
    model: str
    predictor: str
    policy: str
    skills: dict[str, SkillPractice]
    other_skills: SkillPractice = Field(description="Any skill that the bundle was not fitted on.")

    def table(self) -> Table:
        named = [*self.skills.items(), (ANY_OTHER_SKILL, self.other_skills)]
        return Table(
            f"Expected questions: predictor {self.predictor}, policy {self.policy}",
            ["Skill", "ExpOps", "Error", "Always right", "Always wrong", "First stop"],
            [[name, *practice.cells()] for name, practice in named],
            f"Error is the standard error of sampling. Practice is cut off at {MOST_QUESTIONS}.",
        )


def report_expops(
    bundle: Bundle,
    skills: Sequence[str] | None,
    predictor: str,
    policy: PolicySettings,
    progress: Progress,
) -> ExpOpsReport:
    """The expected practice for these skills, or for all of the bundle's."""
    names = skills or bundle.skills.names
    if unknown := [name for name in names if name not in bundle.skills]:
        raise InputError(
            f"the bundle has no skill {unknown[0]!r}; leave out --skill to see them all"
        )
    prescription = Prescription(bundle, predictor, policy)

    def practice(skill: str | None) -> SkillPractice:
        return SkillPractice(
            **prescription.expected(skill)._asdict(),
            always_right=SameAnswer.of(prescription.run(skill, correct=True)),
            always_wrong=SameAnswer.of(prescription.run(skill, correct=False)),
        )

    by_skill = {}
    for done, name in enumerate(names, 1):
        by_skill[name] = practice(name)
        progress("Skills", done / len(names))
    return ExpOpsReport(
        course=bundle.course,
        model=bundle_id(bundle),
        predictor=predictor,
        policy=policy.policy,
        skills=by_skill,
        other_skills=practice(None),
    )
