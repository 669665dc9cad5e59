"""A report as tables."""

from collections.abc import Mapping

from learnstream.evaluation.report import (
    AnswerFindings,
    Estimated,
    PolicyScores,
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
_ITEMS_SAT_COLUMNS = {
    "R² of items sat": ("r2_of_items_sat", ".3f"),
    "Pooled item AUC": ("pooled_item_auc", ".3f"),
}
_EARLY_COLUMNS = _TOTAL_COLUMNS | {"80% interval covers": ("coverage", ".1%")}


def introduction(report: Report) -> list[str]:
    """What was evaluated, and how to read the tables."""
    how = f"{report.folds} folds by student" if report.folds else f"bundle {report.model}"
    how += ", learning as it went" if report.learning else ""
    size = f"{report.events:,} events of {report.students:,} students"
    return [
        f"Course {report.course!r}: {size}; {how}.",
        "Brackets are 95% bootstrap intervals over students. A dash is undefined.",
        *report.notes,
    ]


def report_tables(report: Report) -> list[Table]:
    """The report's tables that have rows."""
    tables = [
        answer_table(report),
        policy_table(report),
        posttest_table(report),
        early_table(report),
        *group_tables(report),
        doubtful_table(report),
    ]
    return [table for table in tables if table.rows]


def answer_table(findings: AnswerFindings) -> Table:
    rows = [
        [name, f"{scores.answers:,}", *_cells(scores, _ANSWER_COLUMNS)]
        for name, scores in findings.predictors.items()
    ]
    return Table("The next answer", ["Predictor", "Answers", *_ANSWER_COLUMNS], rows)


def policy_table(findings: AnswerFindings) -> Table:
    return _stops_table("Stopping policies", "Policy", findings.policies)


def _stops_table(title: str, kind: str, by_name: Mapping[str, PolicyScores]) -> Table:
    def row(name: str, stops: StopScores, used: str = "") -> list[str]:
        return [name, f"{stops.pairs:,}", *_cells(stops, _STOP_COLUMNS), used]

    rows = []
    for name, scores in by_name.items():
        only = f": {next(iter(scores.reasons))}" if len(scores.reasons) == 1 else ""
        rows.append(row(name + only, scores.stopped, figure(scores.attempts_used, ".0%")))
        if not only:
            rows += [row(f"{name}: {reason}", stops) for reason, stops in scores.reasons.items()]
    return Table(
        title,
        [f"{kind}: reason", "Pairs", *_STOP_COLUMNS, "Attempts used"],
        rows,
        "A pair is a student and a skill, taken at its first stop, or its first for that reason.",
    )


def posttest_table(findings: PostTestFindings) -> Table:
    incomplete = any(one.r2_of_items_sat and not one.r2 for one in findings.posttest.values())
    columns = POSTTEST_COLUMNS | (_ITEMS_SAT_COLUMNS if incomplete else {})
    rows = [
        [name, f"{scores.students:,}", *_cells(scores, columns)]
        for name, scores in findings.posttest.items()
    ]
    return Table("The post-test, after all play", ["Model", "Students", *columns], rows)


def early_table(findings: PostTestFindings) -> Table:
    rows = [
        [f"{scores.share_of_play:.0%}", *_cells(scores, _EARLY_COLUMNS)]
        for scores in findings.early
    ]
    return Table("The served post-test forecast, during play", ["Play seen", *_EARLY_COLUMNS], rows)


def group_tables(report: Report) -> list[Table]:
    """Answers, stops and the post-test, for each group of students."""
    groups, by = report.groups.items(), report.by or ""
    note = "Bias is the mean forecast less the mean result."

    def table(
        title: str, columns: dict[str, tuple[str, str]], scores: Mapping[str, Estimated | None]
    ) -> Table:
        rows = [
            [name, f"{report.groups[name].students:,}", *_cells(own, columns)]
            for name, own in scores.items()
            if own
        ]
        return Table(f"{title}, by group", [by, "Students", *columns], rows, note)

    return [
        table(
            "The next answer",
            _ANSWER_COLUMNS | {"Bias": ("bias", ".3f")},
            {name: group.answers for name, group in groups},
        ),
        _stops_table("Stops, by group", by, {name: one.stops for name, one in groups if one.stops}),
        table(
            "The post-test",
            _EARLY_COLUMNS | {"Bias": ("bias", ".2f")},
            {name: group.posttest for name, group in groups},
        ),
    ]


def doubtful_table(findings: AnswerFindings) -> Table:
    rows = [
        [one.item, f"{one.students:,}", figure(one.share_right, ".0%"), figure(one.discrimination)]
        for one in findings.doubtful_items
    ]
    header = ["Item", "Students", "Right", "Discrimination"]
    note = "Students who do better elsewhere do no better on these. Check each before you regrade."
    return Table("Items whose key may be wrong", header, rows, note)


def with_interval(scores: Estimated, metric: str, form: str = ".3f") -> str:
    value, interval = getattr(scores, metric), scores.intervals.get(metric)
    if value is None or interval is None:
        return figure(value, form)
    return f"{figure(value, form)} [{figure(interval[0], form)}, {figure(interval[1], form)}]"


def _cells(scores: Estimated, columns: dict[str, tuple[str, str]]) -> list[str]:
    return [with_interval(scores, metric, form) for metric, form in columns.values()]
