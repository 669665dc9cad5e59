"""The tables of the two pages, by the name of the marker that each one fills.

`HEADLINES` are those of docs/accuracy.md, and `DETAILS` hold the rest, so a figure stands once.
"""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean, stdev

from benchmarks.accuracy.data import ANSWER_SETS, WITH_TOTALS
from benchmarks.accuracy.learning import STARTER_PART
from benchmarks.accuracy.results import answer_findings, average, need, repeats, scores
from benchmarks.accuracy.targets import FSRS, GROWTH_SETS
from learnstream.evaluation.report import AnswerFindings, Estimated
from learnstream.evaluation.report_tables import (
    POSTTEST_COLUMNS,
    answer_table,
    policy_table,
    with_interval,
)
from learnstream.schemas.posttest_settings import VARIANTS
from learnstream.training.tables import Table, figure

WITH_VARIANTS = ("jo-wilder", "jo-wilder-181", "simulated")
HEADLINE_ROWS = ("best", "calibrated: mastered", "calibrated: wheel_spinning")


def _by_data_set(table_of: Callable[[AnswerFindings], Table], *, headline: bool) -> Table:
    """Either the headline rows of each data set's table, or all its other rows."""
    tables = {name: table_of(answer_findings(name)) for name in ANSWER_SETS}
    rows = [
        ["" if number else name, *row]
        for name, table in tables.items()
        for number, row in enumerate(
            row for row in table.rows if (row[0] in HEADLINE_ROWS) == headline
        )
    ]
    return Table("", ["Data", *tables[ANSWER_SETS[0]].header], rows)


def _starter() -> Table:
    rows = []
    for name in ANSWER_SETS:
        found = answer_findings(name, "starter")
        best, stops = found.predictors["best"], found.policies["calibrated"].reasons
        rows.append(
            [
                f"{name}/{STARTER_PART[name]}",
                *(with_interval(best, metric) for metric in ("auc", "log_loss")),
                figure(stops["mastered"].share, ".0%"),
                *(with_interval(stops[one], "next_five") for one in ("mastered", "wheel_spinning")),
            ]
        )
    after = [f"Next five after `{reason}`" for reason in ("mastered", "wheel_spinning")]
    return Table("", ["Data", "AUC", "Log loss", "Pairs `mastered`", *after], rows)


def _by_column(corner: str, results: dict[str, dict[str, float]]) -> Table:
    rows = [[name, *map(figure, own.values())] for name, own in results.items()]
    return Table("", [corner, *next(iter(results.values()))], rows)


def _learning() -> Table:
    aucs = {name: need(f"learning.{name}") for name in ANSWER_SETS}
    for own in aucs.values():
        del own["all items, learning"]  # It is the headline AUC.
    return _by_column("AUC", aucs)


def _delays() -> Table:
    return _by_column("Forecast less share right", need("delays"))


def _flashcards() -> Table:
    own = {f"The starter, {part}": found for part, found in need("flashcards").items()}
    return _by_column("Reviews", own | {f"FSRS-6, {part}": found for part, found in FSRS.items()})


def _closed_loop() -> Table:
    rows = [
        [
            name if model == "starter" else "",
            model,
            *(figure(loop[model][share], ".0%") for share in ("share", "false")),
            figure(loop[model]["attempts"], ".1f"),
            figure(loop["kept"], ".0%") if model == "trained" else "",
        ]
        for name, loop in need("closed-loop").items()
        for model in ("starter", "trained")
    ]
    header = ["Pairs `mastered`", "Of those, falsely", "Attempts", "True masteries kept"]
    return Table("", ["Items", "Model", *header], rows)


def _course_test() -> Table:
    return _by_column("Model", need("course-test"))


def _cloze() -> Table:
    [served] = scores("served", "cloze")["served"]
    cells = [with_interval(served, metric) for metric in ("pooled_item_auc", "r2_of_items_sat")]
    return Table("", ["Model", "Pooled item AUC", "R² of the items sat"], [["served", *cells]])


def _bkt_options() -> Table:
    return _by_column("AUC of BKT", {name: need(f"bkt.{name}") for name in ANSWER_SETS})


def _spread(repeated: Sequence[Estimated], metric: str, form: str) -> str:
    """One run with its interval, or several as their mean and standard deviation."""
    mean = average(repeated, metric)
    if len(repeated) == 1 or mean is None:
        return with_interval(repeated[0], metric, form)
    return f"{figure(mean, form)} ± {stdev(getattr(one, metric) for one in repeated):{form}}"


def _served() -> Table:
    rows = []
    for study in WITH_TOTALS:
        repeated = scores("served", study)["served"]
        cells = [_spread(repeated, *column) for column in POSTTEST_COLUMNS.values()]
        held = average((one.early[-1] for one in repeats("served", study)), "coverage")
        rows.append([study, *cells, figure(held, ".0%")])
    return Table("", ["Data", *POSTTEST_COLUMNS, "80% interval held"], rows)


def _comparison(study: str) -> Table:
    groups = ["baselines", *(["variants"] if study in WITH_VARIANTS else [])]
    rows = [
        [name, *(_spread(repeated, *column) for column in POSTTEST_COLUMNS.values())]
        for group in groups
        for name, repeated in scores(group, study).items()
    ]
    return Table("", ["Model", *POSTTEST_COLUMNS], rows)


def _gains() -> Table:
    def r2(study: str, side: int, kind: str) -> float:
        found = scores("variants", study)
        return fmean(
            average(found[n], "r2") for n, parts in VARIANTS.items() if parts[side] == kind
        )

    rows = [
        [f"{heading}: {kind}", *(figure(r2(study, side, kind)) for study in WITH_VARIANTS)]
        for side, heading in enumerate(("Loss", "Attention"))
        for kind in dict.fromkeys(parts[side] for parts in VARIANTS.values())
    ]
    return Table("", ["R², mean of three networks", *WITH_VARIANTS], rows)


def _early() -> Table:
    """Each share of play but the whole, which `_served` gives."""
    columns = [
        zip(*(one.early[:-1] for one in repeats("served", name)), strict=True)
        for name in WITH_TOTALS
    ]
    rows = [
        [
            f"{studies[0][0].share_of_play:.0%}",
            *(f"{figure(average(one, 'r2'))} ({average(one, 'coverage'):.0%})" for one in studies),
        ]
        for studies in zip(*columns, strict=True)
    ]
    return Table("", ["Play seen", *WITH_TOTALS], rows)


def _expops() -> Table:
    header = ["Skills", "Count", "BKT, mastery", "BKT, similarity", "PFM, similarity"]
    rows = [
        [
            name,
            str(own["count"]),
            *(figure(mean, ".1f") for mean in own["means"]),
            *(figure(own[pair], ".2f") for pair in ("policies", "models")),
        ]
        for name, own in need("stopping")["skills"].items()
    ]
    return Table("", [*header, "r of the two policies", "r of the two models"], rows)


def _lookahead() -> Table:
    header = ["Predictor", "Look-ahead", "Median ExpOps", "Skills stopped at once"]
    logs = {
        "Pairs stopped": ("share", ".0%"),
        "Attempts at stop": ("attempts", ".1f"),
        "Next five right": ("next_five", ".3f"),
    }
    rows = [
        [
            *(run["predictor"], str(run["questions"]), f"{run['median_expops']:.1f}"),
            str(run["at_once"]),
            *(figure(run["logs"]["stopped"][metric], form) for metric, form in logs.values()),
        ]
        for run in need("stopping")["lookahead"]
    ]
    return Table("", [*header, *logs], rows)


def _training() -> Table:
    runs = {}
    for name in (*ANSWER_SETS, "jo-wilder", "epm"):
        runs[name] = need(f"train.{name}")
        if name in GROWTH_SETS:
            runs[f"{name}, a tenth"] = need(f"tenth.{name}")
    columns = {
        "Students": "students",
        "Events": "events",
        "CPU seconds": "cpu_seconds",
        "Wall seconds": "wall_seconds",
        "Peak MB": "megabytes",
    }
    rows = [[name, *(f"{run[key]:,.0f}" for key in columns.values())] for name, run in runs.items()]
    return Table("", ["Data", *columns], rows)


HEADLINES: dict[str, Callable[[], Table]] = {
    "starter": _starter,
    "flashcards": _flashcards,
    "answers": partial(_by_data_set, answer_table, headline=True),
    "policies": partial(_by_data_set, policy_table, headline=True),
    "closed-loop": _closed_loop,
    "course-test": _course_test,
    "served": _served,
}
DETAILS: dict[str, Callable[[], Table]] = {
    "learning": _learning,
    "delays": _delays,
    "cloze": _cloze,
    "answers": partial(_by_data_set, answer_table, headline=False),
    "bkt": _bkt_options,
    "policies": partial(_by_data_set, policy_table, headline=False),
    "expops": _expops,
    "lookahead": _lookahead,
    **{study: partial(_comparison, study) for study in WITH_TOTALS},
    "gains": _gains,
    "early": _early,
    "training": _training,
}
