"""Evaluation in one line of Python."""

from os import PathLike
from typing import TYPE_CHECKING, Any

from learnstream.formats.sources import Source
from learnstream.schemas.evaluation import EvaluationSettings
from learnstream.schemas.reading import ReadSettings, SheetSettings
from learnstream.schemas.settings import EngineSettings
from learnstream.schemas.training import TrainSettings
from learnstream.training.api import Model, load, read_logs, read_sheet, settings_from
from learnstream.training.extra import train_extra

if TYPE_CHECKING:
    from learnstream.evaluation.evaluation import Evaluation


def evaluate(
    logs: Source,
    *,
    model: Model | str | PathLike[str] | None = None,
    posttest: Source | None = None,
    profile: Source | None = None,
    **flags: Any,
) -> "Evaluation":
    """Score a model on students it has not seen; without one, train and score on folds.

    Each source is a path, or a pandas or polars frame. Flags are those of `learnstream evaluate`,
    such as `folds=10` or `policy="mastery"`.
    """
    with train_extra():
        from learnstream.evaluation.run import Plan, run_evaluation

    bundle = None if model is None else (model if isinstance(model, Model) else load(model)).bundle
    evaluation, engine, training, reading, sheet = settings_from(
        {"course": bundle.course if bundle else None} | flags,
        *(EvaluationSettings, EngineSettings, TrainSettings, ReadSettings, SheetSettings),
    )
    results = None if posttest is None else read_sheet(posttest, sheet, reading)
    plan = Plan(evaluation, engine, training, reading.course)
    return run_evaluation(read_logs(logs, reading, profile), results, bundle, plan)
