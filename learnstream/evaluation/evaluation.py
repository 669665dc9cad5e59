"""A finished evaluation, and the ways to look at it."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import polars as pl

from learnstream.evaluation.drawing import write_plots
from learnstream.evaluation.held_out import HeldOutAnswers, HeldOutPostTest
from learnstream.evaluation.page import report_page
from learnstream.evaluation.report import Report
from learnstream.evaluation.report_plots import answer_plots, posttest_plots
from learnstream.evaluation.report_tables import introduction, report_tables


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """`report` has the figures, and the frames have the predictions that they came from."""

    report: Report
    _folds: Mapping[str, int | None]
    _answers: HeldOutAnswers
    _posttest: HeldOutPostTest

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
        return pl.DataFrame(rows, schema, orient="row").with_columns(
            pl.Series(name, self._answers.predicted[name]) for name in self.report.predictors
        )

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
        """One self-contained HTML file."""
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text(report_page(self.report), encoding="utf-8")

    def write_plots(self, folder: str | PathLike[str]) -> None:
        write_plots(answer_plots(self.report) + posttest_plots(self.report), Path(folder))

    def write_audit(self, folder: str | PathLike[str]) -> None:
        """The three frames as JSON Lines, which keep ids exact where a spreadsheet would not."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for frame in (self.folds, self.answers, self.posttest):
            with Path(folder, f"{frame.__name__}.jsonl").open("wb") as file:
                frame().write_ndjson(file)
