"""A report as tables."""

from learnstream.evaluation.report import (
    AnswerFindings,
    Estimated,
    PostTestFindings,
    Report,
    StopScores,
)
from learnstream.training.tables import Table, figure

_ANSWER_COLUMNS = {
    "AUC": ("auc", ".3f"),
    "Log loss": ("log_loss", ".3f"),
    "Brier": ("brier", ".3f"),
    "Calibration error": ("calibration_error", ".3f"),
}
_STOP_COLUMNS = {
    "Share of pairs": ("share", ".1%"),
    "Attempts at stop": ("attempts", ".1f"),
    "Next five right": ("next_five", ".3f"),
}
_TOTAL_COLUMNS = {"R²": ("r2", ".3f"), "MAE": ("mae", ".2f"), "RMSE": ("rmse", ".2f")}
POSTTEST_COLUMNS = _TOTAL_COLUMNS | {"Item AUC": ("item_auc", ".3f"), "Brier": ("brier", ".3f")}
_EARLY_COLUMNS = _TOTAL_COLUMNS | {"80% interval covers": ("coverage", ".1%")}


def introduction(report: Report) -> list[str]:
    """What was evaluated, and how to read the tables."""
    how = f"{report.folds} folds by student" if report.folds else f"bundle {report.model}"
    size = f"{report.events:,} events of {report.students:,} students"
    return [
        f"Course {report.course!r}: {size}; {how}.",
        "Brackets are 95% bootstrap intervals over students. A dash is undefined.",
        *report.notes,
    ]


def report_tables(report: Report) -> list[Table]:
    """Those that have rows."""
    tables = [
        answer_table(report),
        policy_table(report),
        posttest_table(report),
        early_table(report),
    ]
    return [table for table in tables if table.rows]


def answer_table(findings: AnswerFindings) -> Table:
    rows = [
        [name, f"{scores.answers:,}", *_cells(scores, _ANSWER_COLUMNS)]
        for name, scores in findings.predictors.items()
    ]
    return Table("The next answer", ["Predictor", "Answers", *_ANSWER_COLUMNS], rows)


def policy_table(findings: AnswerFindings) -> Table:
    def row(name: str, stops: StopScores, used: str = "") -> list[str]:
        return [name, f"{stops.pairs:,}", *_cells(stops, _STOP_COLUMNS), used]

    rows = []
    for name, scores in findings.policies.items():
        only = f": {next(iter(scores.reasons))}" if len(scores.reasons) == 1 else ""
        rows.append(row(name + only, scores.stopped, figure(scores.attempts_used, ".0%")))
        if not only:
            rows += [row(f"{name}: {reason}", stops) for reason, stops in scores.reasons.items()]
    return Table(
        "Stopping policies",
        ["Policy: reason", "Pairs", *_STOP_COLUMNS, "Attempts used"],
        rows,
        "A pair is a student and a skill, taken at its first stop, or its first for that reason.",
    )


def posttest_table(findings: PostTestFindings) -> Table:
    rows = [
        [name, f"{scores.students:,}", *_cells(scores, POSTTEST_COLUMNS)]
        for name, scores in findings.posttest.items()
    ]
    return Table("The post-test, after all play", ["Model", "Students", *POSTTEST_COLUMNS], rows)


def early_table(findings: PostTestFindings) -> Table:
    rows = [
        [f"{scores.share_of_play:.0%}", *_cells(scores, _EARLY_COLUMNS)]
        for scores in findings.early
    ]
    return Table("The served post-test forecast, during play", ["Play seen", *_EARLY_COLUMNS], rows)


def with_interval(scores: Estimated, metric: str, form: str = ".3f") -> str:
    value, interval = getattr(scores, metric), scores.intervals.get(metric)
    if value is None or interval is None:
        return figure(value, form)
    return f"{figure(value, form)} [{figure(interval[0], form)}, {figure(interval[1], form)}]"


def _cells(scores: Estimated, columns: dict[str, tuple[str, str]]) -> list[str]:
    return [with_interval(scores, metric, form) for metric, form in columns.values()]
