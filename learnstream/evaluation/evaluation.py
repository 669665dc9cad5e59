"""A finished evaluation, and the ways to look at it."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from learnstream.evaluation.drawing import Plot, write_plots
from learnstream.evaluation.held_out import HeldOutAnswers, HeldOutPostTest
from learnstream.evaluation.report import Report
from learnstream.evaluation.report_plots import answer_plots, curve_plots, posttest_plots
from learnstream.evaluation.report_tables import introduction, report_tables
from learnstream.training import frames
from learnstream.whole_files import whole_file, write_whole


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """An evaluation: `report` has its figures, and the frames the predictions behind them."""

    report: Report
    _folds: Mapping[str, int | None]
    _answers: HeldOutAnswers
    _posttest: HeldOutPostTest
    rows: frames.SourceRows = field(default_factory=dict)

    def text(self) -> str:
        """The tables, as `learnstream evaluate` prints them."""
        tables = [table.text() for table in report_tables(self.report)]
        return "\n\n".join(["\n".join(introduction(self.report)), *tables])

    __repr__ = text

    def folds(self) -> pl.DataFrame:
        """The fold in which each student was held out; null where nothing was fitted."""
        schema = {"student_id": pl.String, "fold": pl.Int64}
        return pl.DataFrame(list(self._folds.items()), schema, orient="row")

    def answers(self) -> pl.DataFrame:
        """Each first attempt, with a column for each predictor."""
        rows = [
            (one.student_id, self._folds[one.student_id], one.event_id, one.item, one.correct)
            for one in self._answers.answers
        ]
        schema = self.folds().schema | {
            "event_id": pl.String,
            "item": pl.String,
            "correct": pl.Boolean,
        }
        answers = pl.DataFrame(rows, schema, orient="row").with_columns(
            pl.Series(name, self._answers.predicted[name]) for name in self.report.predictors
        )
        return frames.with_source_rows(answers, self.rows)

    def mastery(self) -> pl.DataFrame:
        """Each student's standing on each skill, after their last answer on it."""
        return frames.mastery_frame(self._answers.steps)

    def curves(self) -> pl.DataFrame:
        """Each skill's learning curve."""
        return frames.curves_frame(self._answers.steps)

    def items(self) -> pl.DataFrame:
        """Each item's counts and discrimination, and whether its key is likely to be wrong."""
        return frames.items_frame(self._answers.steps)

    def posttest(self) -> pl.DataFrame:
        """Each forecast of a student's total (where `item` is null), and of an item's share."""
        sheet = self._posttest.sheet
        rows: list[tuple[object, ...]] = []
        for model in self.report.posttest:
            for student, forecast in self._posttest.forecasts[model].items():
                who, result = (student, self._folds[student], model), sheet.results[student]
                low, high = forecast.interval or (None, None)
                rows.append((*who, None, result.total, forecast.expected_score, low, high))
                rows += [
                    (*who, item, share, forecast.items[item], None, None)
                    for item, share in zip(sheet.items, result.shares, strict=True)
                    if forecast.items
                ]
        numbers = dict.fromkeys(("actual", "predicted", "low", "high"), pl.Float64)
        schema = self.folds().schema | {"model": pl.String, "item": pl.String, **numbers}
        return pl.DataFrame(rows, schema, orient="row")

    def write_report(self, file: str | PathLike[str]) -> None:
        """One HTML file, with no script and nothing to fetch."""
        templates = Environment(
            loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
        )
        page = templates.get_template("page.html").render(
            course=self.report.course,
            introduction=introduction(self.report),
            tables=report_tables(self.report),
            pictures=[(plot.title, b64encode(plot.svg).decode()) for plot in self._plots()],
        )
        write_whole(Path(file), page.encode())

    def write_plots(self, folder: str | PathLike[str]) -> None:
        write_plots(self._plots(), Path(folder))

    def write_audit(self, folder: str | PathLike[str]) -> None:
        """Every frame as JSON Lines, which keep ids exact where a spreadsheet would not."""
        for frame in self.folds, self.answers, self.posttest, self.mastery, self.curves, self.items:
            with whole_file(Path(folder, f"{frame.__name__}.jsonl")) as file:
                frame().write_ndjson(file)

    def _plots(self) -> list[Plot]:
        return answer_plots(self.report) + curve_plots(self.report) + posttest_plots(self.report)
