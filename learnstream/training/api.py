"""Training and predicting in a few lines of Python."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, get_origin

import polars as pl
from pydantic import ValidationError

from learnstream.engine.bundle import BEST, Bundle
from learnstream.engine.bundle_files import load_bundle, save_bundle
from learnstream.engine.engine import Engine
from learnstream.engine.outcomes import CONFLICT, Applied, Refused
from learnstream.engine.replay import Replay
from learnstream.formats.read import Reading, read_events
from learnstream.formats.sheets.posttest import SheetReader
from learnstream.formats.sources import Source
from learnstream.schemas.errors import InputError, describe
from learnstream.schemas.events import Event
from learnstream.schemas.outputs import Prediction
from learnstream.schemas.posttest import PostTestSheet
from learnstream.schemas.reading import ReadSettings, SheetSettings
from learnstream.schemas.settings import PolicySettings, Settings
from learnstream.schemas.training import TrainSettings
from learnstream.training import pipeline
from learnstream.training.parameter_table import parameter_table

_SKILL_FIELDS = {
    "skill": pl.String,
    "attempts": pl.Int64,
    "p_correct": pl.Float64,
    "p_mastery": pl.Float64,
    "known": pl.Boolean,
    "stop": pl.Boolean,
    "reason": pl.String,
}
_COLUMNS: dict[str, Any] = {
    "student_id": pl.String,
    "event_id": pl.String,
    "timestamp": pl.Datetime(time_zone="UTC"),
    "type": pl.String,
    "item": pl.String,
    "correct": pl.Boolean,
    "predicted": pl.Float64,
    "known": pl.Boolean,
    "expected_score": pl.Float64,
    "skills": pl.List(pl.Struct(_SKILL_FIELDS)),
}


@dataclass(frozen=True, repr=False)
class Model:
    """A bundle, as `learnstream.train` and `learnstream.load` give it."""

    bundle: Bundle

    @property
    def report(self) -> str:
        """What training said about it."""
        return "\n".join(self.bundle.provenance.get("report", []))

    def predict(
        self, logs: Source, *, profile: Source | None = None, predictor: str = BEST, **flags: Any
    ) -> pl.DataFrame:
        """Replay the logs: a row for each applied event, in the order in which they apply.

        Flags are those of `learnstream replay`, such as `policy="mastery"`.
        """
        own_course = {"course": self.bundle.course}
        reading, policy = settings_from(own_course | flags, ReadSettings, PolicySettings)
        replay = Replay(Engine([self.bundle], predictor=predictor, policy=policy))
        rows = []
        for event, outcome in replay.run(read_logs(logs, reading, profile)):
            # Reading has warned of conflicts.
            if isinstance(outcome, Refused) and outcome != CONFLICT:
                raise InputError(f"event {event.event_id!r}: {outcome.cause}")
            if isinstance(outcome, Applied):
                rows.append(_row(event, outcome.prediction))
        return pl.DataFrame(rows, schema=_COLUMNS)

    def parameters(self, table: str = "bkt") -> pl.DataFrame:
        """One of the tables of `learnstream parameters`."""
        return pl.DataFrame(parameter_table(self.bundle, table))

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the bundle, for `--model`."""
        save_bundle(self.bundle, Path(folder))

    def __repr__(self) -> str:
        return f"<Model of course {self.bundle.course!r}: {', '.join(self.bundle.skill_models)}>"


def train(
    logs: Source, *, posttest: Source | None = None, profile: Source | None = None, **flags: Any
) -> Model:
    """Fit every model that the logs allow. Each source is a path, or a pandas or polars frame.

    Flags are those of `learnstream train`, such as `only="bkt"` or `column={"student_id": "user"}`.
    """
    settings, reading, sheet = settings_from(flags, TrainSettings, ReadSettings, SheetSettings)
    results = None if posttest is None else read_sheet(posttest, sheet, reading)
    events = read_logs(logs, reading, profile)
    trained = pipeline.train(events, posttest=results, settings=settings, course=reading.course)
    return Model(trained.bundle)


def load(folder: str | PathLike[str]) -> Model:
    """A bundle that `learnstream train` or `Model.save` wrote."""
    return Model(load_bundle(Path(folder)))


def settings_from(flags: Mapping[str, Any], *groups: type[Settings]) -> list[Any]:
    """One instance of each group. A flag that can be repeated takes a value, a list or a dict."""
    fields = {name: field for group in groups for name, field in group.model_fields.items()}
    if unknown := flags.keys() - fields.keys():
        raise InputError(f"there is no option {min(unknown)!r}")
    given = {name: _as_field(value, fields[name].annotation) for name, value in flags.items()}
    try:
        return [
            group(**{name: given[name] for name in group.model_fields if name in given})
            for group in groups
        ]
    except ValidationError as error:
        raise InputError(f"bad option: {describe(error)}") from None


def read_logs(logs: Source, settings: ReadSettings, profile: Source | None) -> Reading:
    """`read_events`, with a warning if anything was set aside or assumed."""
    reading = read_events(logs, settings, profile)
    if reading.summary.set_aside or reading.summary.notes:
        warnings.warn(str(reading.summary), stacklevel=3)
    return reading


def read_sheet(source: Source, sheet: SheetSettings, settings: ReadSettings) -> PostTestSheet:
    """`read_posttest`, with a warning if anything was set aside or assumed."""
    results, line = SheetReader(source, sheet, settings).read()
    if not line.endswith("Set aside: nothing."):
        warnings.warn(line, stacklevel=3)
    return results


def _as_field(value: Any, annotation: Any) -> Any:
    if get_origin(annotation) is not list:
        return value
    if isinstance(value, Mapping):
        return [f"{key}={part}" for key, part in value.items()]
    return list(map(str, value if isinstance(value, list | tuple) else [value]))


def _row(event: Event, prediction: Prediction) -> dict[str, Any]:
    row = {name: getattr(event, name) for name in ("student_id", "event_id", "timestamp", "type")}
    if prediction.response:
        row |= prediction.response.model_dump()
    if prediction.posttest:
        row["expected_score"] = prediction.posttest.expected_score
    statuses = (prediction.skills or {}).items()
    return row | {"skills": [{"skill": name} | status.model_dump() for name, status in statuses]}
