"""Evaluation in one line of Python."""

from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from learnstream.formats.sheets.students import read_attribute
from learnstream.formats.sources import Source
from learnstream.schemas.errors import InputError, naming_keywords, option
from learnstream.schemas.evaluation import EvaluationSettings
from learnstream.schemas.reading import ReadSettings, SheetSettings
from learnstream.schemas.settings import EngineSettings
from learnstream.schemas.training import TrainSettings
from learnstream.training.api import Model, load, read_logs, read_sheet, settings_from
from learnstream.training.extra import train_extra
from learnstream.training.frames import source_rows

if TYPE_CHECKING:
    from learnstream.evaluation.evaluation import Evaluation


@naming_keywords()
def evaluate(
    logs: Source,
    *,
    model: Model | str | PathLike[str] | None = None,
    posttest: Source | None = None,
    profile: Source | None = None,
    attributes: Source | None = None,
    **flags: Any,
) -> "Evaluation":
    """Score a model on students it has not seen; without one, train and score on folds.

    Each source is a path, or a pandas or polars frame. Flags are those of `learnstream evaluate`,
    such as `folds=10`, `policy="mastery"` or `by="school"`.
    """
    with train_extra():
        from learnstream.evaluation.run import Plan, run_evaluation

    scored = model if model is None or isinstance(model, Model) else load(model)
    evaluation, engine, training, reading, sheet = settings_from(
        {"course": scored and scored.course} | flags,
        *(EvaluationSettings, EngineSettings, TrainSettings, ReadSettings, SheetSettings),
    )
    attribute = read_groups(attributes, evaluation.by, reading)
    results = None if posttest is None else read_sheet(posttest, sheet, reading)
    read = read_logs(logs, reading, profile)
    plan = Plan(evaluation, engine, training, reading.course, read.rules, attribute)
    found = run_evaluation(read.structs(), results, scored.bundle if scored else None, plan)
    return replace(found, rows=source_rows(read))


def read_groups(
    attributes: Source | None, by: str | None, reading: ReadSettings
) -> dict[str, str] | None:
    """Each student's value in the column `by`; None if no groups are asked for."""
    if (attributes is None) != (by is None):
        raise InputError(
            f"{option('by')} names a column of the table in {option('attributes')}: give both"
        )
    return None if attributes is None or by is None else read_attribute(attributes, by, reading)
