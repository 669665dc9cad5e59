"""What was forecast just before each result, and how that compares with it.

Stored states and parameters have learnt from all that came since, and a result may come days late.
So the course is played again in time order from its priors, and each forecast is read on the way.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import time
from itertools import groupby
from math import inf
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

from learnstream.engine.dating import CLOCK_ERROR_SECONDS, seconds_of
from learnstream.engine.engine import Engine
from learnstream.engine.forecasts import Examinee, forecast
from learnstream.engine.history import Arrival, History
from learnstream.engine.learning import Learner
from learnstream.engine.state import StudentState
from learnstream.engine.view import View, moment
from learnstream.journal.courses import tagged_history
from learnstream.models.posttest.paper import Taught
from learnstream.schemas.event_structs import EventStruct, ResultStruct
from learnstream.schemas.forecasts import Accuracy, Check, Marks, StudentForecast, Surprise
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.workload import in_batches, work_of
from learnstream.tutoring.contents import Content, Contents

_ONE_SITTING = 12 * 3600
_ONE_CLASS = 90 * 24 * 3600
"""After this long, a group's name may stand for new students."""
_SURPRISING_DEVIATIONS, _SURPRISING_SHARE, _MOST_SURPRISES = 2.0, 0.1, 10
_UNPRACTISED = "had no answers before their result's date"
_UNDATED = "may have been forecast from practice after the test, for lack of dates"
_STARTERS = "have the starter's forecast, since the bundle was trained on later play"
_UNKNOWN_TRAINING = "were forecast by a bundle that does not say if it was trained on later play"


Timed = tuple[float, int, float, EventStruct]
"""An event, after its time, its place in the journal, and its student's previous time."""


class Sitting(NamedTuple):
    """One result with its forecast. The score and the interval are of the items that were sat."""

    forecast: StudentForecast
    expected_score: float
    interval: tuple[float, float]
    score: float
    shares: dict[str, float]
    remarks: tuple[str, ...]
    """What a reader of the check should know about it."""


class Met(NamedTuple):
    """A result, with its student and what was known of its test just before it."""

    result: ResultStruct
    at: float
    view: View
    """Its parameters hold only until the replay goes on."""
    taught: Taught
    events: int
    """How many events came before it."""


def sittings(engine: Engine, contents: Contents, journal: Sequence[Arrival]) -> list[Sitting]:
    """One for each result that counts, in the journal of one course.

    A bundle that was trained on play after a test knows too much, so the starter stands in.
    """
    found = _sittings(engine, contents, events := in_time_order(contents, journal))
    if not (found and (course := engine.courses.get(found[0].forecast.course))):
        return found
    if (until := course.bundle.provenance.get("until")) is None:
        return [one._replace(remarks=(*one.remarks, _UNKNOWN_TRAINING)) for one in found]
    early = sum(not one.forecast.at or one.forecast.at.timestamp() <= until for one in found)
    starters = _sittings(Engine(learn=engine.learns), contents, events)[:early] if early else []
    return [one._replace(remarks=(*one.remarks, _STARTERS)) for one in starters] + found[early:]


def forecast_before(found: Iterable[Sitting], student_id: str, test: str) -> StudentForecast | None:
    """The forecast that goes with one student's result."""
    forecasts = (one.forecast for one in found)
    return next((x for x in forecasts if (x.student_id, x.test) == (student_id, test)), None)


def checks(
    found: Iterable[Sitting], groups: Mapping[str, str | None], notes: Sequence[str] = ()
) -> list[Check]:
    """For each test that these students have sat, the latest first. `groups` is by student."""
    by_test: dict[str, list[Sitting]] = {}
    for one in reversed([*found]):
        if one.forecast.student_id in groups:
            by_test.setdefault(one.forecast.test, []).append(one)

    def group_of(one: Sitting) -> str:
        return groups[one.forecast.student_id] or ""

    return [
        Check(
            test=test,
            overall=_accuracy(own),
            groups={
                group: _accuracy([*members])
                for group, members in groupby(sorted(own, key=group_of), group_of)
                if group
            },
            notes=[*notes, *_remarks(own)],
        )
        for test, own in by_test.items()
    ]


def in_time_order(contents: Contents, journal: Sequence[Arrival]) -> list[Timed]:
    """The events that count, as they happened."""
    return sorted(_timed(contents, journal), key=itemgetter(0, 1))


def results_met(engine: Engine, contents: Contents, events: Sequence[Timed]) -> Iterator[Met]:
    """Play the course from its priors, and stop just before each result."""
    learner = Learner(engine, contents=contents)
    states: dict[StudentKey, StudentState] = {}
    lessons: defaultdict[str, list[tuple[float, Taught]]] = defaultdict(list)
    firsts: dict[tuple[str, str], float] = {}
    starts: dict[tuple[str, float], StudentState] = {}
    waiting: list[EventStruct] = []

    def play() -> None:
        for batch in in_batches(waiting, work_of):
            states.update(engine.step(states, batch, learner, contents=contents).states)
        waiting.clear()

    for place, (at, _, previous, event) in enumerate(events):
        if event.type != "result" or not contents.of(event.course).sat(event):
            waiting.append(event)
            continue
        play()
        learner.meet(event.course)
        state = states.get((event.course, event.student_id), StudentState())
        if event.timestamp:  # Of two papers with one date, neither is known to be the first.
            state = starts.setdefault((event.student_id, at), state)
        # An undated result may be of any time since the student's previous event.
        until = at - _ONE_SITTING if event.timestamp else previous
        if group := state.group or event.group:
            if at - firsts.setdefault((event.test, group), at) > _ONE_CLASS:
                firsts[event.test, group] = at
            until = min(until, firsts[event.test, group])
        own, course = lessons[event.test], engine.course(event.course)
        known = bisect_left(own, until, key=itemgetter(0))
        taught = own[known - 1][1] if known else course.taught(None, event.test)
        view = engine.view((event.course, event.student_id), state, learner.learnt, moment(at))
        yield Met(event, at, view, taught, place)
        waiting.append(event)
        play()
        own.append((at, course.taught(learner.learnt.of(event.course), event.test)))


def _sittings(engine: Engine, contents: Contents, events: Sequence[Timed]) -> list[Sitting]:
    met = results_met(engine, contents, events)
    return [_sitting(contents.of(one.result.course), one) for one in met]


def _timed(contents: Contents, journal: Sequence[Arrival]) -> Iterator[Timed]:
    places = {(one.student_id, one.event_id): place for place, (one, _) in enumerate(journal)}
    by_student = defaultdict(list)
    for arrival in tagged_history(contents, journal):
        by_student[arrival.event.student_id].append(arrival)
    for student_id, own in by_student.items():
        history, latest, place, first = History(own), 0.0, 0, inf
        for event, at in zip(history.steps, _times(history), strict=True):
            own_place = places[student_id, event.event_id]
            if event.type == "enrol":  # Its time is not that of any play.
                yield latest, place, latest, event
                continue
            # Undated play may have arrived on both sides of a test. If all came after, it counts.
            if event.type == "result" and event.timestamp and not at < first < inf:
                began = _began(event)
                yield began or at, -1 if began else own_place, at, event
            else:
                first = first if event.type == "result" else min(first, at)
                place = own_place if at > latest else max(place, own_place)
                yield max(at, latest), place, latest, event
            latest = max(at, latest)


def _began(result: ResultStruct) -> float | None:
    """The earliest that the test can have begun. None if only the result's arrival dates it."""
    if not result.timestamp or result.timestamp == result.made_at:
        return None
    at, stated = result.timestamp.timestamp(), result.sender_timestamp or result.timestamp
    is_a_day = (stated.second, stated.microsecond) == (time.max.second, time.max.microsecond)
    began = round(stated.timestamp()) - 24 * 3600 if is_a_day else stated.timestamp()
    return None if began > at + CLOCK_ERROR_SECONDS else began if is_a_day else at


def _times(history: History) -> list[float]:
    """Each step's time. An undated one's is its arrival, but no later than the next dated play."""
    times, until = [], inf
    for event, came in zip(reversed(history.steps), reversed(history.arrivals), strict=True):
        if event.type == "result" and event.made_at:
            came = event.made_at.timestamp()
        times.append(at := seconds_of(event) or min(came or 0.0, until))
        if event.timestamp and event.type not in ("result", "enrol"):
            until = at
    return times[::-1]


def _sitting(content: Content, met: Met) -> Sitting:
    result, at, view, taught, _ = met
    sat = content.sat(result)
    assert sat is not None
    part, shares = sat
    won = {one.item: one.marks * share for one, share in zip(part.items, shares, strict=True)}
    score, whole = (
        round(sum(won.values()), 6),
        forecast(view, content, content.tests[part.test], taught),
    )
    whole.result = Marks(
        event_id=result.event_id, score=score, out_of=part.marks, marks=result.marks
    )
    expected, interval, _ = taught.forecast(Examinee.of(view, content).paper(part, view.at))
    by_item = dict(zip(won, shares, strict=True)) if result.marks else {}
    remark = _UNPRACTISED if not view.state.attempts else _UNDATED if at != _began(result) else None
    return Sitting(whole, expected, interval, score, by_item, (remark,) if remark else ())


def _accuracy(own: Sequence[Sitting]) -> Accuracy:
    by_item = defaultdict(list)
    for one in own:
        for item, share in one.shares.items():
            by_item[item].append((one.forecast.items[item], share))
    surprises = []
    for item, pairs in by_item.items():
        expected, actual = (round(fmean(column), 6) for column in zip(*pairs, strict=True))
        deviation = sum(chance * (1 - chance) for chance, _ in pairs) ** 0.5 / len(pairs)
        if abs(actual - expected) >= max(_SURPRISING_DEVIATIONS * deviation, _SURPRISING_SHARE):
            surprises.append(
                Surprise(item=item, students=len(pairs), expected=expected, actual=actual)
            )
    surprises.sort(key=lambda one: (-abs(one.actual - one.expected), one.item))
    return Accuracy(
        students=len(own),
        expected_score=round(fmean(one.expected_score for one in own), 6),
        score=round(fmean(one.score for one in own), 6),
        error=round(fmean(abs(one.score - one.expected_score) for one in own), 6),
        coverage=round(fmean(one.interval[0] <= one.score <= one.interval[1] for one in own), 6),
        surprises=surprises[:_MOST_SURPRISES],
    )


def _remarks(own: Sequence[Sitting]) -> list[str]:
    counts = Counter(remark for one in own for remark in one.remarks)
    return [f"{count} of {len(own)} {remark}." for remark, count in counts.items()]
