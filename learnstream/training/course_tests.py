"""Fitting a course's tests to the results in its log.

The log is played as a check plays it, and each result teaches as it would in serving. A post-test
model is then fitted to the play before each test, and is kept only if it clearly tells more.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Final, NamedTuple, Self

import numpy as np
from msgspec.structs import replace as with_fields

from learnstream.engine.engine import Engine
from learnstream.engine.forecasts import Examinee, with_play
from learnstream.engine.history import Arrival
from learnstream.formats.read import Reading
from learnstream.formats.sheets.course import Tables, read_flags
from learnstream.formats.sheets.posttest import read_results
from learnstream.formats.sources import Source
from learnstream.journal.checking import Timed, in_time_order, results_met
from learnstream.models.arrays import Floats
from learnstream.models.bundle import Bundle, TrainedTest
from learnstream.models.posttest.paper import UNTAUGHT, Marked, Taught
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.event_structs import EventStruct, PlayStruct
from learnstream.schemas.posttest import PostTestResult, PostTestSheet
from learnstream.schemas.posttest_settings import DEFAULT_MODEL
from learnstream.schemas.reading import ReadSettings, SheetSettings
from learnstream.schemas.training import TrainSettings
from learnstream.training.report import CourseTestReport
from learnstream.tutoring.contents import COMMON, Content, Contents, CourseItem, CourseTest
from learnstream.tutoring.editing import Flags

MOST_TESTS = 50
_PLAY: Final = ("response", "action", "profile")
_STANDARD_ERRORS_OF_GAIN = 2.0


def named_tests(
    names: Sequence[str], tables: Tables, read: Reading, reading: ReadSettings
) -> list[CourseTest]:
    """These tests, as the tables have them, or else as an export's course does."""
    if not names:
        if tables is not None:
            raise InputError(
                f"{option('tests')} lists the tests; choose some with {option('test')}"
            )
        return []
    course = reading.course or next((one.course for one in read.structs()), read.rules.course)
    contents = read.rules.contents if tables is None else read_flags(reading, tests=tables).contents
    if not (content := contents.of(course)).tests:
        raise InputError(
            f"course {course!r} has no tests here; list their items and skills with "
            f"{option('tests')}, as for serving"
        )
    return [content.test(name) for name in dict.fromkeys(names)]


def sheet_as_results(
    source: Source, sheet: SheetSettings, reading: ReadSettings, tests: Sequence[CourseTest]
) -> tuple[Sequence[EventStruct], str]:
    """The events that `publish` would send for the sheet, and a line on what was read."""
    if len(tests) > 1:
        raise InputError(f"{option('posttest')} has the results of one test; name only that one")
    return read_results(source, sheet, reading, tests[0], lambda _: {})


class _Sitting(NamedTuple):
    student_id: str
    marked: Marked
    events: int
    """How many of the log's came before it."""
    at: float


class _Run(NamedTuple):
    """What results taught one after another."""

    taught: Taught
    errors: Floats
    """Of each score, as it was forecast from the results before it."""
    losses: Floats
    """Each result's in the end. A model of play has seen them all too, so this is fair to both."""


class Labelled(NamedTuple):
    """A log in time order, with the tests whose results it has."""

    events: list[Timed]
    contents: Contents
    settings: TrainSettings

    @classmethod
    def of(
        cls,
        events: Iterable[EventStruct],
        items: Mapping[str, CourseItem],
        tests: Sequence[CourseTest],
        settings: TrainSettings,
    ) -> Self:
        """Refuses what cannot be fitted, before any longer work."""
        if len(tests) > MOST_TESTS:
            raise InputError(f"{option('test')}: a bundle is trained on up to {MOST_TESTS} tests")
        if settings.posttest_model != DEFAULT_MODEL:
            raise InputError(f"{option('posttest_model')} does not go with {option('test')}")
        contents = Flags({COMMON: {"items": (*items.items(),), "tests": (*tests,)}}).contents
        firsts: dict[tuple[str, str], Arrival] = {}
        for event in events:
            firsts.setdefault((event.student_id, event.event_id), Arrival(event))
        timed = in_time_order(contents, [*firsts.values()])
        for test in tests:
            _check_results(test.test, contents.of(COMMON), (one for *_, one in timed))
        return cls(timed, contents, settings)

    @property
    def until(self) -> float:
        """The time of the last event; 0 if none has one."""
        return self.events[-1][0]

    def fit(
        self, bundle: Bundle, networks: bool, progress: Callable[[float], None]
    ) -> tuple[Bundle, tuple[CourseTestReport, ...]]:
        """The bundle with each test, on top of its skill models."""
        progress(0.0)
        content, by_test = self.contents.of(COMMON), defaultdict(list)
        # The bundle has already learnt from this log, as it will have when it serves.
        for met in results_met(Engine([bundle], learn=False), self.contents, self.events):
            sat = content.sat(met.result)
            assert sat is not None
            paper = Examinee.of(met.view, content).paper(sat[0], met.view.at)
            marked = Marked(paper, sat[1], bool(met.result.marks))
            sitting = _Sitting(met.result.student_id, marked, met.events, met.at)
            by_test[met.result.test].append(sitting)
        trained, reports = dict[str, TrainedTest](), []
        for name, test in content.tests.items():

            def advance(done: float) -> None:
                progress((len(trained) + done) / len(content.tests))

            trained[name], report = self._fit(test, by_test[name], bundle, networks, advance)
            reports.append(report)
        progress(1.0)
        return replace(bundle, tests=trained), tuple(reports)

    def _fit(
        self,
        test: CourseTest,
        sittings: list[_Sitting],
        bundle: Bundle,
        networks: bool,
        progress: Callable[[float], None],
    ) -> tuple[TrainedTest, CourseTestReport]:
        from learnstream.training.posttest.fit import fit_posttest

        events, given = self._play_before(sittings), len(sittings)
        until, players = max(one.at for one in sittings), {one.student_id for one in events}
        sittings = [one for one in sittings if one.student_id in players]
        best = _teach(results := [one.marked for one in sittings])
        trained = TrainedTest(best.taught, until=until)
        # Too few students, or too little that they have in common, leave nothing to fit.
        with suppress(InputError):
            model, report = fit_posttest(
                events,
                _sheet(test, sittings),
                self.settings,
                self.settings.seed,
                progress,
                item_skills={one.item: one.skills for one in test.items if one.skills},
                skills=bundle,
                networks=networks,
            )
            unplayed = model.numbers(model.start()[None])[0, 3:]
            shares = (report.held_out.get(one.student_id, unplayed) for one in sittings)
            items = {one.item: (one.skills, one.marks) for one in test.items}
            reading = trained._replace(play=model, items=items)
            run = _teach(
                [
                    with_fields(one, paper=with_play(one.paper, test, reading, own))
                    for one, own in zip(results, shares, strict=True)
                ]
            )
            gains = best.losses - run.losses
            if gains.mean() > _STANDARD_ERRORS_OF_GAIN * gains.std() / len(gains) ** 0.5:
                best, trained = run, reading._replace(taught=run.taught)
        scores = np.array([np.dot(one.shares, one.paper.marks) for one in results])
        day_one = scores - [UNTAUGHT.forecast(one.paper)[0] for one in results]
        errors = (best.errors, day_one, scores - scores.mean())
        error, untaught, deviation = np.sqrt(np.mean(np.square(errors), axis=1)).tolist()
        summary = CourseTestReport(
            test.test,
            len(results),
            given - len(results),
            error,
            untaught,
            deviation,
            bool(trained.play),
        )
        return trained, summary

    def _play_before(self, sittings: Sequence[_Sitting]) -> list[PlayStruct]:
        ends = {one.student_id: one.events for one in sittings}
        return [
            one
            for place, (*_, one) in enumerate(self.events)
            if one.type in _PLAY and place < ends.get(one.student_id, 0)
        ]


def _check_results(test: str, content: Content, events: Iterable[EventStruct]) -> None:
    players, dated, count = set(), set(), 0
    for one in events:
        if one.type in _PLAY:
            players.add(one.student_id)
            if one.type == "response" and one.timestamp:
                dated.add(one.student_id)
        elif one.type == "result" and one.test == test and content.sat(one):
            count += one.student_id in players
            if one.student_id in dated and not (one.timestamp or one.made_at):
                raise InputError(
                    f"a result of test {test!r} has no date, so what was played and forgotten "
                    "before it is unknown; give the test an `at`, or each result a `taken_at`"
                )
    if not count:
        raise InputError(
            f"the logs have no result on the items of test {test!r} with play before it; check "
            f"the student ids and the dates, or give the sheet with {option('posttest')}"
        )


def _teach(results: Sequence[Marked]) -> _Run:
    taught, errors = UNTAUGHT, []
    for one in results:
        errors.append(np.dot(one.shares, one.paper.marks) - taught.forecast(one.paper)[0])
        taught = taught.after(one, drift=0.0)
    if not any(any(one.paper.features.faded) for one in results):
        # With no dates, the eases already hold whatever was forgotten.
        taught = with_fields(taught, weights=taught.weights._replace(faded=1.0))
    pairs = ((np.array(one.shares), taught.forecast(one.paper)[2]) for one in results)
    losses = [-won @ np.log(chances) - (1 - won) @ np.log1p(-chances) for won, chances in pairs]
    return _Run(taught, np.array(errors), np.array(losses))


def _sheet(test: CourseTest, sittings: Sequence[_Sitting]) -> PostTestSheet:
    """The marks of each item that has some; or the totals, if most results give only those."""
    itemised = [one for one in sittings if one.marked.is_itemised]
    if 2 * len(itemised) < len(sittings):
        totals = {
            one.student_id: PostTestResult((), one.marked.shares[0] * test.marks)
            for one in sittings
            if not one.marked.is_itemised
        }
        return PostTestSheet((), (), totals)
    marked = {item for one in itemised for item in one.marked.paper.items}
    items, _, marks = zip(*(one for one in test.items if one.item in marked), strict=True)
    results = {}
    for student_id, result, *_ in itemised:
        shares = dict(zip(result.paper.items, result.shares, strict=True))
        total = float(np.dot(result.shares, result.paper.marks))
        own = tuple(map(shares.get, items))
        results[student_id] = PostTestResult(own, None if None in own else total)
    return PostTestSheet(items, marks, results)
