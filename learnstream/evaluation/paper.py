"""The experiments of Geden et al. (AAAI 2020) on one split of the students."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from learnstream.evaluation.plays import Plays, events_of
from learnstream.evaluation.posttest_scores import Forecasts
from learnstream.evaluation.serving import serve_posttest
from learnstream.models.bundle import Bundle
from learnstream.schemas.posttest import PostTestResult, PostTestSheet
from learnstream.schemas.posttest_settings import VARIANTS
from learnstream.schemas.training import TrainSettings
from learnstream.training.posttest.fit import fit_posttest

COMPARED_BY_ITEMS = ("single-task", "multi-task")

_ITEM_COUNTS = 4


class Variant(NamedTuple):
    """One network's forecasts for the held-out students, after all their play."""

    forecasts: Forecasts
    loss_weights: dict[str, float]


class SquaredErrors(NamedTuple):
    """A model's squared error, and the mean's, summed over the held-out students."""

    of_model: float
    of_mean: float


class PaperSplit(NamedTuple):
    """Training and held-out students, all on the sheet, with their play cut at the test."""

    training: Plays
    held_out: Plays
    sheet: PostTestSheet
    settings: TrainSettings

    def variant(self, name: str) -> Variant:
        """Train as the paper does, on whole plays, and serve through the engine."""
        protocol = {"posttest_model": name, "posttest_whole_play": True}
        model, report = fit_posttest(
            events_of(self.training),
            only_students(self.sheet, self.training),
            self.settings.model_copy(update=protocol),
            self.settings.seed,
        )
        course = next(events_of(self.training)).course
        served = serve_posttest(Bundle(course, posttest=model), self.held_out)
        return Variant(served[1.0], report.loss_weights)

    def with_items(self, count: int, fold: int) -> "PaperSplit":
        """A test of some of the items. Each fold draws its own, so no one draw decides."""
        places = list(range(len(self.sheet.items)))
        Random(f"{self.settings.seed}/{fold}").shuffle(places)
        return self._replace(sheet=_only_items(self.sheet, sorted(places[:count])))

    def squared_errors(self, forecasts: Forecasts) -> SquaredErrors:
        def totals(students: Plays) -> list[float | None]:
            return [self.sheet.results[student].total for student in students]

        actual = np.array(totals(self.held_out), float)
        predicted = np.array([forecasts[student].expected_score for student in self.held_out])
        usual = np.nanmean(np.array(totals(self.training), float))
        return SquaredErrors(np.nansum((actual - predicted) ** 2), np.nansum((actual - usual) ** 2))


def variants_for(sheet: PostTestSheet) -> list[str]:
    """The networks that a sheet can train: with totals alone, only the single-task ones."""
    return [name for name, (loss, _) in VARIANTS.items() if sheet.items or loss == "single-task"]


def item_counts(sheet: PostTestSheet) -> list[int]:
    """Test lengths from two items to all, evenly spaced on a log scale."""
    if len(sheet.items) <= 2:
        return []
    return sorted(set(np.geomspace(2, len(sheet.items), _ITEM_COUNTS).round().astype(int).tolist()))


def only_students(sheet: PostTestSheet, students: Plays) -> PostTestSheet:
    """The sheet of these students alone, so that training never gets a held-out one's marks."""
    results = {student: result for student, result in sheet.results.items() if student in students}
    return sheet._replace(results=results)


def _only_items(sheet: PostTestSheet, places: Sequence[int]) -> PostTestSheet:
    marks = tuple(sheet.maximum_marks[place] for place in places)

    def shortened(result: PostTestResult) -> PostTestResult:
        shares = tuple(result.shares[place] for place in places)
        total = None if None in shares else float(np.array(shares) @ marks)
        return result._replace(shares=shares, total=total)

    return PostTestSheet(
        tuple(sheet.items[place] for place in places),
        marks,
        {student: shortened(result) for student, result in sheet.results.items()},
    )
