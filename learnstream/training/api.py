"""Training and predicting in a few lines of Python."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, get_origin

import msgspec
import polars as pl
from numpy.typing import ArrayLike
from pydantic import ValidationError

from learnstream.engine.engine import Engine
from learnstream.engine.history import corrected_steps
from learnstream.engine.outcomes import CONFLICT, Applied, Refused
from learnstream.formats.read import Reading, read_events
from learnstream.formats.sheets.course import Tables
from learnstream.formats.sheets.posttest import SheetReader
from learnstream.formats.sources import Source
from learnstream.hosts.memory import MemoryHost
from learnstream.models.bundle import Bundle
from learnstream.models.bundle_files import load_bundle, save_bundle
from learnstream.schemas.errors import InputError, describe, naming_keywords
from learnstream.schemas.event_structs import PlayStruct
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.schemas.output_structs import PredictionRecord
from learnstream.schemas.posttest import PostTestSheet
from learnstream.schemas.reading import ReadSettings, SheetSettings
from learnstream.schemas.settings import EngineSettings, Settings
from learnstream.schemas.training import BKTSettings, TrainSettings
from learnstream.training import frames, pipeline
from learnstream.training.bkt_columns import bundle_from_columns
from learnstream.training.course_tests import named_tests, sheet_as_results
from learnstream.training.parameter_table import parameter_table

_CALLER = 4
"""For a warning: above the reader, the API's function and its decorator."""
_COLUMNS: dict[str, Any] = {
    "student_id": pl.String,
    "event_id": pl.String,
    "timestamp": frames.UTC_TIME,
    "type": pl.String,
    "item": pl.String,
    "correct": pl.Boolean,
    "predicted": pl.Float64,
    "known": pl.Boolean,
    "expected_score": pl.Float64,
    "skills": pl.List(pl.Struct({"skill": pl.String} | frames.STATUS_COLUMNS)),
}


class _Replayed(NamedTuple):
    reading: Reading
    served: list[tuple[PlayStruct, PredictionRecord]]
    replay: MemoryHost


@dataclass(frozen=True, repr=False)
class Model:
    """A bundle, as `learnstream.train` and `learnstream.load` give it."""

    bundle: Bundle

    @property
    def report(self) -> str:
        """What training said about it."""
        return "\n".join(self.bundle.provenance.get("report", []))

    @property
    def stops(self) -> pl.DataFrame:
        """The report's stops: a row for the bundle, and one for the starter. Empty without them."""
        return pl.DataFrame(self.bundle.provenance.get("stops", []))

    @property
    def course(self) -> str | None:
        """The course that it is for; None for the starter, which serves any."""
        return pipeline.course_of(self.bundle)

    def predict(self, logs: Source, **flags: Any) -> pl.DataFrame:
        """Replay the logs: a row for each applied event, in the order in which they apply.

        Flags are those of `learnstream replay`, such as `policy="mastery"` or `learn=False`.
        They are the same for the methods below. None of them changes this model.
        """
        reading, served, _ = self._replay(logs, flags, one_course=False)
        events = pl.DataFrame([_row(*one) for one in served], schema=_COLUMNS)
        return frames.with_source_rows(events, frames.source_rows(reading))

    def answers(self, logs: Source, **flags: Any) -> pl.DataFrame:
        """A flat row for each skill of each answer: the chance before it, and the status after."""
        reading, served, _ = self._replay(logs, flags)
        answers = frames.steps_frame(served).drop_nulls("attempt")
        return frames.with_source_rows(answers, frames.source_rows(reading))

    def mastery(self, logs: Source, **flags: Any) -> pl.DataFrame:
        """A row for each student and skill, as it stood after their last answer on it."""
        return frames.mastery_frame(frames.steps_frame(self._replay(logs, flags).served))

    def curves(self, logs: Source, **flags: Any) -> pl.DataFrame:
        """Learning curves: a row for each skill and opportunity."""
        return frames.curves_frame(frames.steps_frame(self._replay(logs, flags).served))

    def items(self, logs: Source, **flags: Any) -> pl.DataFrame:
        """A row for each item: counts, discrimination, and whether its key is likely wrong."""
        return frames.items_frame(frames.steps_frame(self._replay(logs, flags).served))

    def learn(self, logs: Source, **flags: Any) -> "Model":
        """A new model that starts from what this one learns by serving the logs."""
        _, served, replay = self._replay(logs, flags)
        if not served:
            raise InputError("the logs have no events to learn from")
        return Model(replay.learnt.bundle(served[0][0].course))

    @naming_keywords()
    def _replay(self, logs: Source, flags: dict[str, Any], *, one_course: bool = True) -> _Replayed:
        profile = flags.pop("profile", None)
        settings, engine = settings_from(
            {"course": self.course} | flags, ReadSettings, EngineSettings
        )
        if engine.model:
            raise InputError("there is no option 'model'")
        reading = read_logs(logs, settings, profile, _CALLER + 1)
        events = reading.structs()
        log = (
            pipeline.events_for(self.bundle, list(events), settings.course)
            if one_course
            else events
        )
        replay = MemoryHost(
            Engine([self.bundle], predictor=engine.predictor, policy=engine, learn=engine.learn),
            reading.rules.contents,
        )
        served = []
        for event, outcome in replay.run(corrected_steps(log)):
            # Reading has warned of conflicts.
            if isinstance(outcome, Refused) and outcome != CONFLICT:
                raise InputError(f"event {event.event_id!r}: {outcome.cause}")
            if isinstance(outcome, Applied) and isinstance(event, PlayStruct):
                served.append((event, outcome.record))
        return _Replayed(reading, served, replay)

    @naming_keywords()
    def parameters(self, table: str = "bkt") -> pl.DataFrame:
        """One of the tables of `learnstream parameters`."""
        return pl.DataFrame(parameter_table(self.bundle, table))

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the bundle, for `--model`."""
        save_bundle(self.bundle, Path(folder))

    def __repr__(self) -> str:
        return f"<Model of course {self.bundle.course!r}: {', '.join(self.bundle.skill_models)}>"


@naming_keywords()
def train(
    logs: Source,
    *,
    posttest: Source | None = None,
    profile: Source | None = None,
    test: str | Sequence[str] = (),
    tests: Tables = None,
    **flags: Any,
) -> Model:
    """Fit every model that the logs allow. Each source is a path, or a pandas or polars frame.

    Flags are those of `learnstream train`, such as `only="bkt"` or `column={"student_id": "user"}`.
    """
    settings, reading, sheet = settings_from(flags, TrainSettings, ReadSettings, SheetSettings)
    results = None if posttest is None or test else read_sheet(posttest, sheet, reading)
    read = read_logs(logs, reading, profile)
    chosen = named_tests([test] if isinstance(test, str) else test, tests, read, reading)
    marks = (
        sheet_as_results(posttest, sheet, reading, chosen)[0]
        if posttest is not None and test
        else ()
    )
    trained = pipeline.train(
        chain(read.structs(), marks),
        posttest=results,
        settings=settings,
        course=reading.course,
        items=read.rules.items,
        tests=chosen,
    )
    return Model(trained.bundle)


@naming_keywords()
def fit_bkt(
    students: ArrayLike,
    skills: ArrayLike,
    correct: ArrayLike,
    *,
    course: str = DEFAULT_COURSE,
    seed: int = 0,
    **flags: Any,
) -> Model:
    """BKT alone, quickly, from three columns whose rows are first attempts, oldest first.

    It gives the BKT of `train`, and takes its `bkt_` flags, but neither validates nor calibrates.
    """
    (settings,) = settings_from(flags, BKTSettings)
    return Model(bundle_from_columns((students, skills, correct), course, settings, seed))


@naming_keywords()
def load(folder: str | PathLike[str]) -> Model:
    """A bundle that `learnstream train` or `Model.save` wrote, or the one named "starter"."""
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


def read_logs(
    logs: Source, settings: ReadSettings, profile: Source | None, caller: int = _CALLER
) -> Reading:
    """`read_events`, with a warning if anything was set aside or assumed."""
    reading = read_events(logs, settings, profile)
    if reading.summary.set_aside or reading.summary.notes:
        warnings.warn(str(reading.summary), stacklevel=caller)
    return reading


def read_sheet(source: Source, sheet: SheetSettings, settings: ReadSettings) -> PostTestSheet:
    """`read_posttest`, with a warning if anything was set aside or assumed."""
    reader = SheetReader(source, sheet, settings)
    results, line = reader.read()
    if reader.summary.set_aside or reader.summary.notes:
        warnings.warn(line, stacklevel=_CALLER)
    return results


def _as_field(value: Any, annotation: Any) -> Any:
    if get_origin(annotation) is not list:
        return value
    if isinstance(value, Mapping):
        return [f"{key}={part}" for key, part in value.items()]
    return list(map(str, value if isinstance(value, list | tuple) else [value]))


def _row(event: PlayStruct, prediction: PredictionRecord) -> dict[str, Any]:
    row = {name: getattr(event, name) for name in ("student_id", "event_id", "timestamp", "type")}
    if prediction.response:
        row |= msgspec.structs.asdict(prediction.response)
    if forecast := prediction.posttest:
        row["expected_score"] = forecast.expected_score
    statuses = (prediction.skills or {}).items()
    return row | {
        "skills": [{"skill": name} | msgspec.structs.asdict(status) for name, status in statuses]
    }
