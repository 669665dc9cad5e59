"""Where the data lies, and how each post-test study splits its students."""

import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from learnstream.engine.history import corrected_log
from learnstream.evaluation.paper import PaperSplit
from learnstream.evaluation.plays import Plays, assign_folds, by_student, split
from learnstream.formats.read import read_events
from learnstream.formats.sheets.posttest import read_posttest
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.event_structs import PlayStruct
from learnstream.schemas.posttest import PostTestSheet
from learnstream.schemas.training import TrainSettings
from learnstream.simulation import simulate_class
from learnstream.simulation.classroom import PAPER_CLASS_SIZE
from learnstream.training.posttest.plays import match_plays

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "accuracy"

DATA_VARIABLE = "LEARNSTREAM_BENCH_DATA"

ANSWER_SETS = ("statics", "algebra05", "cognitive-tutor")
DRAWS = 8
EPM_FOLDS = 10
SIMULATED_STEPS = 150
SIMULATED_TEST_STUDENTS = 500

WITH_TOTALS = ("jo-wilder", "jo-wilder-181", "simulated", "epm")
"""The studies whose students sat the whole test."""

Repeat = list[PaperSplit]
"""Splits whose held-out predictions are scored together."""


class Files(NamedTuple):
    """What `learnstream train` is given."""

    events: Path
    posttest: Path | None = None
    profile: Path | None = None

    def arguments(self) -> list[str]:
        options = {"--posttest": self.posttest, "--profile": self.profile}
        return [str(self.events), *(f"{flag}={path}" for flag, path in options.items() if path)]

    def tested(self) -> tuple[Plays, PostTestSheet]:
        assert self.posttest
        sheet = read_posttest(self.posttest)
        return match_plays(
            read_events(self.events, profile=self.profile).structs(), sheet
        ).plays, sheet


def files(name: str, part: str = "train") -> Files:
    folder = Path(os.environ[DATA_VARIABLE], name)
    if name == "epm":
        return Files(folder / "events.csv.gz", folder / "posttest.csv")
    if name in (*ANSWER_SETS, "flashcards"):
        return Files(folder / f"{part}.csv.gz")
    tables = Files._fields if name == "jo-wilder" else ("events", "posttest")
    return Files(*(folder / part / f"{table}.csv.gz" for table in tables))


def events(name: str, part: str) -> list[PlayStruct]:
    return list(corrected_log(read_events(files(name, part).events).structs()))


@cache
def as_published(name: str) -> list[Repeat]:
    """The data set's own training and test students."""
    (training, sheet), (test, test_sheet) = (files(name, p).tested() for p in ("train", "test"))
    assert sheet.items == test_sheet.items
    both = sheet._replace(results=sheet.results | test_sheet.results)
    assert not training.keys() & test.keys()
    return [[PaperSplit(training, test, both, TrainSettings())]]


def jo_wilder_181() -> list[Repeat]:
    [[whole]] = as_published("jo-wilder")
    draws = (Random(seed).sample(sorted(whole.training), PAPER_CLASS_SIZE) for seed in range(DRAWS))
    return [
        [
            whole._replace(
                training={one: whole.training[one] for one in drawn},
                settings=TrainSettings(seed=seed),
            )
        ]
        for seed, drawn in enumerate(draws)
    ]


@cache
def simulated() -> list[Repeat]:
    """A simulator has students to spare, so the class is tested on new ones, not on folds."""
    students = PAPER_CLASS_SIZE + SIMULATED_TEST_STUDENTS
    played, sheet, enrolled = simulate_class(students, steps=SIMULATED_STEPS)
    tested = {one.student_id: place >= PAPER_CLASS_SIZE for place, one in enumerate(enrolled)}
    return [
        [
            PaperSplit(
                *split(by_student(map(as_struct, played)), tested, True), sheet, TrainSettings()
            )
        ]
    ]


@cache
def epm() -> list[Repeat]:
    plays, sheet = files("epm").tested()
    folds = assign_folds(plays, EPM_FOLDS, seed=0)
    sides = (split(plays, folds, fold) for fold in range(1, EPM_FOLDS + 1))
    return [[PaperSplit(*both, sheet, TrainSettings()) for both in sides]]


STUDIES: dict[str, Callable[[], list[Repeat]]] = {
    "jo-wilder": partial(as_published, "jo-wilder"),
    "jo-wilder-181": jo_wilder_181,
    "simulated": simulated,
    "epm": epm,
    "cloze": partial(as_published, "cloze"),
}
