"""A report's pictures."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from learnstream.evaluation.drawing import GUIDE, Plot, draw, draw_figure
from learnstream.evaluation.held_out import SERVED
from learnstream.evaluation.report import (
    AnswerFindings,
    CalibrationBin,
    CurvePoint,
    EarlyScores,
    ItemCountScores,
    PostTestFindings,
)
from learnstream.training.tables import visible

_FEWEST_IN_A_BIN = 10
_LONGEST_LABEL = 24
_MOST_LABELS = 40


def answer_plots(findings: AnswerFindings) -> list[Plot]:
    curves = {name: scores.calibration for name, scores in findings.predictors.items()}
    paint = partial(_calibration, curves)
    return [draw("answer-calibration", "Calibration of the next answer", paint)] if curves else []


def curve_plots(findings: AnswerFindings) -> list[Plot]:
    paint = partial(_learning_curves, findings.curves)
    return [draw_figure("learning-curves", "Learning curves", paint)] if findings.curves else []


def posttest_plots(findings: PostTestFindings) -> list[Plot]:
    """The post-test's pictures that there are figures for."""
    curves = {
        name: scores.calibration
        for name, scores in findings.posttest.items()
        if name in (SERVED, "multi-task", "uncertainty") and scores.calibration
    }
    wanted: list[tuple[str, str, Callable[[Any, Axes], None], Any]] = [
        ("item-calibration", "Calibration of post-test items", _calibration, curves),
        ("share-of-play", "Accuracy against share of play seen", _early, findings.early),
        ("number-of-items", "Error against number of items", _item_counts, findings.item_counts),
        ("loss-weights", "Learned loss weights", _loss_weights, findings.loss_weights),
    ]
    return [draw(name, title, partial(paint, what)) for name, title, paint, what in wanted if what]


def _calibration(curves: Mapping[str, list[CalibrationBin]], axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], **GUIDE)
    for name, curve in curves.items():
        bins = [one for one in curve if one.count >= _FEWEST_IN_A_BIN]
        axes.plot([one.predicted for one in bins], [one.observed for one in bins], label=name)
    axes.set(xlabel=f"Predicted, in bins of at least {_FEWEST_IN_A_BIN}", ylabel="Observed")


def _learning_curves(curves: Mapping[str, list[CurvePoint]], figure: Figure) -> None:
    across = min(len(curves), 3)
    down = -(-len(curves) // across)
    figure.set_figheight(1.6 * down + 1.4)
    for place, (skill, points) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(down, across, place, ylim=(0, 1.05))
        axes.set_title(visible(skill)[:_LONGEST_LABEL], fontsize=9)
        turns = [point.opportunity for point in points]
        axes.plot(turns, [point.observed for point in points], markersize=2, label="observed")
        axes.plot(turns, [point.predicted for point in points], **GUIDE, label="predicted")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    figure.suptitle("Learning curves: share right at each first attempt on a skill", fontsize=11)


def _early(early: list[EarlyScores], axes: Axes) -> None:
    shares = [scores.share_of_play for scores in early]
    intervals = np.array([scores.intervals["r2"] or (None, None) for scores in early], float)
    axes.plot(shares, np.array([scores.r2 for scores in early], float), label=SERVED)
    axes.fill_between(shares, *intervals.T, alpha=0.15, label="95% interval")
    axes.axhline(0, label="the mean", **GUIDE)
    axes.set(xlabel="Share of each student's play seen", ylabel="R² of the post-test total")
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _item_counts(tests: list[ItemCountScores], axes: Axes) -> None:
    counts = [test.items for test in tests]
    for name in tests[0].relative_error:
        axes.plot(
            counts, np.array([test.relative_error[name] for test in tests], float), label=name
        )
    axes.axhline(1, label="the mean", **GUIDE)
    axes.set(xlabel="Items in the test", ylabel="Squared error of the total, over the mean's")
    axes.set_xticks(counts)


def _loss_weights(weights: Mapping[str, Mapping[str, float]], axes: Axes) -> None:
    items = list(next(iter(weights.values())))
    for name, by_item in weights.items():
        axes.plot([by_item[item] for item in items], linestyle="", label=name)
    labelled = range(0, len(items), 1 + len(items) // _MOST_LABELS)
    labels = [visible(items[place])[:_LONGEST_LABEL] for place in labelled]
    axes.set_xticks(labelled, labels, rotation=60, ha="right", rotation_mode="anchor")
    axes.set(xlabel="Post-test item", ylabel="Weight of the item's loss")
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
