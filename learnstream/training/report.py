"""What training says about the bundle that it made."""

from typing import NamedTuple

from learnstream.training.extra import NO_TORCH
from learnstream.training.posttest.report import PostTestReport
from learnstream.training.stops import StopComparison
from learnstream.training.tables import Table, figure

FEWEST_ANSWERS = 50
FEWEST_STUDENTS = 5
BASELINE = "baseline"

_SKILLS_NAMED = 20


class Score(NamedTuple):
    """The quality of next-answer predictions. There is no AUC where all answers are alike."""

    auc: float | None
    log_loss: float
    brier: float


class Validation(NamedTuple):
    """How the skill models did on students whom they were not fitted on."""

    students: int
    answers: int
    scores: dict[str, Score]
    """By predictor, and for `BASELINE`: each skill's share of right answers."""
    stops: StopComparison | None
    """None where no answer names a skill."""
    is_tutors_log: bool = False

    def lines(self) -> list[str]:
        rows = [[name, *map(figure, score)] for name, score in self.scores.items()]
        note = f"The {BASELINE} is each skill's share of right answers."
        table = Table("", ["", "AUC", "log loss", "Brier"], rows, note)
        lines = [
            f"Validation, on {self.students:,} held-out students ({self.answers:,} answers):",
            *(f"  {line}" for line in table.text().splitlines()),
        ]
        if self.scores["best"].log_loss >= self.scores[BASELINE].log_loss:
            lines.append("The bundle did no better than the baseline: train on more answers.")
        if self.is_tutors_log:
            lines.append(
                "Practice in this log ends at mastery, so the bundle's stops and reviews are the "
                "starter's, with what it learnt from the log. Below, a mastery that needs one more "
                "answer has to wait for a review, and so looks late."
            )
        return lines + (self.stops.lines() if self.stops else [])


class SkillReport(NamedTuple):
    """The skill models' part of the report. `answers` are first attempts."""

    students: int
    answers: int
    skills: int
    items: int
    models: list[str]
    validation: Validation | None
    sparse_skills: list[str]

    def lines(self) -> list[str]:
        lines = [
            f"Fitted {', '.join(self.models)}. First attempts: {self.answers:,}; "
            f"students: {self.students:,}; skills: {self.skills:,}; items: {self.items:,}."
        ]
        if self.validation:
            lines += self.validation.lines()
        else:
            lines.append("One student leaves none for validation: this bundle is unchecked.")
        if not self.skills:
            lines.append("No answer names a skill; any skill met later gets the starter's BKT.")
        elif sparse := self.sparse_skills:
            unnamed = len(sparse) - _SKILLS_NAMED
            lines.append(
                f"Skills with too little data (under {FEWEST_ANSWERS} answers or {FEWEST_STUDENTS} "
                f"students), which lean on pooled values: "
                f"{', '.join(map(repr, sparse[:_SKILLS_NAMED]))}"
                + (f", and {unnamed:,} more, listed in bundle.json." if unnamed > 0 else ".")
            )
        else:
            lines.append("No skill had too little data.")
        return lines


class CourseTestReport(NamedTuple):
    """How one of the course's tests was forecast. Errors are root mean squares, in marks."""

    test: str
    results: int
    unplayed: int
    """How many more were left out, having no play before them."""
    error: float
    """Each result is forecast from those before it."""
    day_one_error: float
    deviation: float
    reads_play: bool

    def line(self) -> str:
        return (
            f"Test {self.test!r}, {self.results:,} results, each forecast from those before it: "
            f"RMSE {self.error:.2f} marks, against {self.day_one_error:.2f} with no results and "
            f"{self.deviation:.2f} for the mean. Play and the profile "
            + (
                "add to it."
                if self.reads_play
                else "were not shown to add to it, and are not read."
            )
            + f" Left out, with no play before them: {self.unplayed:,}." * bool(self.unplayed)
        )


class Report(NamedTuple):
    """All that `learnstream train` says; `print(report)` shows it."""

    repeats: int
    conflicts: int
    """Events left out because an earlier one had their id and other content."""
    skills: SkillReport | None
    posttest: PostTestReport | None
    networks_left_out: bool = False
    tests: tuple[CourseTestReport, ...] = ()

    def lines(self) -> list[str]:
        lines = [NO_TORCH] if self.networks_left_out else []
        if self.repeats:
            lines.append(f"Repeated events, counted once: {self.repeats:,}.")
        if self.conflicts:
            lines.append(
                f"Events left out for reusing an id with other content: {self.conflicts:,}."
            )
        if self.skills:
            lines += self.skills.lines()
        else:
            lines.append("No skill model was fitted; answers are served by the starter.")
        if self.tests and self.skills:
            lines.append("In a bundle with tests, the stops and reviews are the starter's.")
        lines += [test.line() for test in self.tests]
        return lines + (self.posttest.lines() if self.posttest else [])

    def __str__(self) -> str:
        return "\n".join(self.lines())
