"""One student as a teacher sees them: whether they need help, and how they got here."""

from collections import defaultdict
from typing import NamedTuple

from learnstream.engine.course import Course
from learnstream.engine.engine import Engine
from learnstream.engine.posttest.marking import Marking
from learnstream.runtime.host import Student
from learnstream.runtime.trail import Step, Trail, load_trail
from learnstream.schemas.outputs import PostTestForecast
from learnstream.web.classroom.views import Answer, Concern, Row, SkillStory, Trajectory
from learnstream.web.classroom.words import stop_history

STUCK = ("wheel_spinning", "limit")
FALLING_SHARE = 0.1

_SKILLS_NAMED = 3


class Standing(NamedTuple):
    """`need` sorts those in most need first."""

    row: Row
    posttest: PostTestForecast | None
    need: tuple[int, int, float]


def maximum_score(course: Course) -> float | None:
    """The post-test's marks, if the bundle has one."""
    model = course.bundle.posttest
    return round(model.marking.highest, 2) if model else None


def standing(engine: Engine, course: str, student: Student, low_score: float) -> Standing:
    """The student's row of the class page."""
    status = engine.status((course, student.student_id), student.state)
    trail = load_trail(student.trail, status.generation)
    stuck = [name for name, skill in status.skills.items() if skill.reason in STUCK]
    concerns = [Concern(kind="stuck", text=f"Stuck on {_listed(stuck)}")] if stuck else []
    score = status.posttest.expected_score if status.posttest else None
    if score is not None and (model := engine.course(course).bundle.posttest):
        concerns += _score_concerns(score, trail, model.marking, low_score)
    row = Row(
        student_id=status.student_id,
        group=status.group,
        seq=status.seq,
        expected_score=score,
        concerns=concerns,
        skills=status.skills,
    )
    return Standing(row, status.posttest, (-len(stuck), -len(concerns), score or 0.0))


def trajectory(engine: Engine, course: str, student: Student, low_score: float) -> Trajectory:
    """The student's expected score over time, and each skill's answers and stops."""
    row, posttest, _ = standing(engine, course, student, low_score)
    trail = load_trail(student.trail, student.state.generation)
    policy = engine.course(course).policy.settings
    steps: defaultdict[str, list[Step]] = defaultdict(list)
    for step in trail.steps:
        steps[step.skill].append(step)
    stories = [
        SkillStory(
            name=name,
            status=status,
            answers=[Answer.model_validate(step, from_attributes=True) for step in steps[name]],
            stops=stop_history(policy, steps[name], student.state.skills[name]),
        )
        for name, status in row.skills.items()
    ]
    return Trajectory(
        student_id=row.student_id,
        group=row.group,
        seq=row.seq,
        concerns=row.concerns,
        maximum_score=maximum_score(engine.course(course)),
        posttest=posttest,
        scores=list(trail.scores),
        skills=sorted(stories, key=lambda story: (story.status.reason not in STUCK, story.name)),
    )


def _score_concerns(
    score: float, trail: Trail, marking: Marking, low_score: float
) -> list[Concern]:
    concerns, marks = [], marking.highest - marking.lowest
    if score < marking.lowest + low_score * marks:
        text = f"Low expected score: {score:.1f} of {marking.highest:g}"
        concerns.append(Concern(kind="low", text=text))
    if (fall := trail.fall()) >= FALLING_SHARE * marks:
        concerns.append(Concern(kind="falling", text=f"Expected score fell by {fall:.1f}"))
    return concerns


def _listed(skills: list[str]) -> str:
    more = len(skills) - _SKILLS_NAMED
    return ", ".join(skills[:_SKILLS_NAMED]) + (f" and {more} more" if more > 0 else "")
