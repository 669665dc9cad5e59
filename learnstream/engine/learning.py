"""Every course's shared parameters, and the learner that changes them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import fmean
from types import MappingProxyType
from typing import Any, Self

import msgspec
import numpy as np

from learnstream.engine.course import Courses
from learnstream.models.arrays import logit
from learnstream.models.bundle import Bundle, TrainedTest
from learnstream.models.online import features, retagging, rows, update
from learnstream.models.online.model import OnlineModel
from learnstream.models.online.parameters import (
    PIECE_BYTES,
    Evidence,
    Record,
    SharedParameters,
    Terms,
)
from learnstream.models.posttest.paper import Marked
from learnstream.schemas.errors import OperationError
from learnstream.tutoring.contents import NO_CONTENTS, Contents, CourseItem

_encode = msgspec.msgpack.Encoder().encode
_RECORDS = msgspec.msgpack.Decoder(Record)
_PIECES = msgspec.msgpack.Decoder(tuple[str, str, Evidence | dict[str, Marked]])

_USUAL_LOGIT = 0.7
"""Before anything is learnt: an average student on an unknown item, after a little practice."""
_SUREST_PRIOR = 0.03
_HARDER_FOR_GUESSING = 1.5
# A share right is a mean over students, so an average one's logit lies further from zero.
_SPREAD_OF_STUDENTS = 1.15
_VARIANCE_LEFT_BY_A_DIFFICULTY = 0.4


class Learnt:
    """What every course has learnt: the engine's priors, changed by parameter records.

    It names no student.
    """

    def __init__(self, engine: Courses) -> None:
        self._engine = engine
        self._courses: dict[str, SharedParameters] = {}
        self._owned: set[str] = set()
        """The courses whose parameters no copy shares."""

    def of(self, course: str) -> SharedParameters | None:
        """The course's parameters, for reading; None while they are its priors."""
        return self._courses.get(course)

    def own(self, course: str, layout: str | None = None) -> SharedParameters | None:
        """The course's parameters, for changing; None if it has none, or none of that layout."""
        if layout is None and course in self._owned:
            return self._courses[course]
        served = self._engine.course(course) if self._engine.serves(course) else None
        if not (served and served.prior and layout in (None, served.id)):
            return None
        if course not in self._owned:
            self._courses[course] = self._courses.get(course, served.prior).copy()
            self._owned.add(course)
        return self._courses[course]

    def apply(self, record: bytes) -> None:
        """Take over the record's values. One that was made for other models is ignored."""
        try:
            read = _RECORDS.decode(record)
        except msgspec.DecodeError as error:
            raise OperationError(
                f"a parameter record is damaged ({error}); run `learnstream rebuild`"
            ) from None
        if shared := self.own(read.course, read.layout):
            shared.apply(read)

    def records(
        self, course: str, items: Iterable[str | None], skills: Iterable[str | None]
    ) -> list[bytes]:
        """Records of the course's weights, and of those items and skills."""
        shared, layout = self._courses[course], self._engine.course(course).id
        records = [Record(course, layout, items=piece) for piece in shared.items.changes(items)]
        records += [Record(course, layout, skills=one) for one in shared.skills.changes(skills)]
        return list(map(_encode, [*records, Record(course, layout, shared.weights.tobytes())]))

    def snapshot(self) -> list[bytes]:
        """Records that turn a new `Learnt` into this one."""
        snapshot = []
        for course, shared in self._courses.items():
            prior = self._engine.course(course).prior
            assert prior is not None
            # A name that the bundle starts with may have been dropped since.
            items, skills = (
                shared.items.rows | prior.items.rows,
                shared.skills.rows | prior.skills.rows,
            )
            snapshot += self.test_records(course, shared.tests)
            snapshot += self.records(course, items, skills)
        return snapshot

    def test_records(self, course: str, tests: Iterable[str]) -> list[bytes]:
        taught, layout = self._courses[course].tests, self._engine.course(course).id
        return [_encode(Record(course, layout, tests={one: taught[one]})) for one in sorted(tests)]

    def copy(self) -> Self:
        """A course's parameters are shared with the copy until either changes them."""
        twin = type(self)(self._engine)
        twin._courses, self._owned = self._courses.copy(), set()
        return twin

    def answers(self, course: str) -> int:
        """The version of the course's parameters: how many answers they were learnt from."""
        shared = self._read(course)
        return int(shared.weights["answers"][0]) if shared else 0

    def item_answers(self, course: str, item: str) -> int:
        """How many answers the item's ease was learnt from."""
        shared = self._read(course)
        return int(shared.items.table["answers"][shared.items.rows.get(item, 0)]) if shared else 0

    def bundle(self, course: str) -> Bundle:
        """The course's bundle, starting from what has been learnt."""
        served, shared = self._engine.course(course), self._read(course)
        layer = served.online.layer.holding(shared) if shared and served.online else None
        tests = dict(served.bundle.tests)
        for name, taught in shared.tests.items() if shared else ():
            tests[name] = tests.get(name, TrainedTest(taught))._replace(taught=taught)
        return replace(
            served.bundle, course=course, layer=layer or served.bundle.layer, tests=tests
        )

    def tables(self, course: str) -> dict[str, list[dict[str, Any]]]:
        """The items, skills and weights for a person to read: logits, and their deviations."""
        if not (shared := self._read(course)):
            return {"items": [], "skills": [], "weights": []}
        weights = shared.weights[0]
        deviations = np.sqrt(np.diag(weights["covariance"])).tolist()
        return {
            "items": _table("item", shared.items, "prior"),
            "skills": _table("skill", shared.skills, "item_ease"),
            "weights": [
                {"term": name, "weight": weight, "deviation": deviation}
                for name, weight, deviation in zip(
                    features.NAMES, weights["mean"].tolist(), deviations, strict=True
                )
            ],
        }

    def _read(self, course: str) -> SharedParameters | None:
        return self._courses.get(course) or self._engine.course(course).prior


def _table(kind: str, terms: Terms, added: str) -> list[dict[str, Any]]:
    names, table = terms.named()
    columns = table["ease"] + table[added], np.sqrt(table["variance"]), table["answers"].round()
    return [
        {kind: name, "ease": ease, "deviation": deviation, "answers": int(answers)}
        for name, ease, deviation, answers in sorted(
            zip(names, *(column.tolist() for column in columns), strict=True)
        )
    ]


class Learner:
    """Learns from answers into `learnt`, in place. Equal inputs give equal parameter records.

    Give it to `Engine.step` to learn from each answer at once. Otherwise `fold` a step's evidence.
    """

    def __init__(
        self, engine: Courses, learnt: Learnt | None = None, contents: Contents = NO_CONTENTS
    ) -> None:
        """Every course is taught its items when it is first met."""
        self.contents, self._met = contents, set[str]()
        self._engine, self.learnt = engine, learnt or Learnt(engine)
        self._changed: defaultdict[str, tuple[set[str | None], set[str | None]]]
        self._changed = defaultdict(lambda: (set(), set()))
        self._changed_tests: defaultdict[str, set[str]] = defaultdict(set)

    def fold(self, piece: bytes) -> None:
        """Learn from one piece of `Step.evidence`. One that other models gave is ignored."""
        course, layout, evidence = _PIECES.decode(piece)
        if not (shared := self.own(course, layout)):
            return
        if isinstance(evidence, dict):
            for test, result in evidence.items():
                taught = self._engine.course(course).taught(shared, test)
                shared.tests = shared.tests | {test: taught.after(result)}
                self._changed_tests[course].add(test)
            return
        online = self._online(course)
        new = online.add_terms(shared, evidence.items, evidence.skills)
        update.learn(
            np.frombuffer(evidence.answers, rows.ANSWER_EVIDENCE).copy(),
            np.frombuffer(evidence.pairs, rows.PAIR_EVIDENCE).copy(),
            online.tables(shared),
            np.array(shared.term_rows(evidence.items, evidence.skills)),
        )
        self.note_changes(course, shared, evidence.items, evidence.skills, new)

    def note_changes(
        self,
        course: str,
        shared: SharedParameters,
        items: Sequence[str | None],
        skills: Sequence[str],
        new: Sequence[str],
    ) -> None:
        """Mark these for the next records, and drop the `new` items that learnt nothing."""
        changed_items, changed_skills = self._changed[course]
        changed_items.update(items)
        changed_skills.update(skills)
        terms = shared.items
        for name in new:
            if not (row := terms.table[terms.rows[name]])["answers"]:
                terms.drop(name)
                changed_items.discard(name)
            elif (item := self.contents.of(course).items.get(name)) is not None:
                row["listed"] = retagging.listing(item.skills, row["listed"])
        if terms.is_full:
            changed_items.update(terms.trim())
        if shared.skills.is_full:
            changed_skills.update(shared.skills.trim())

    def own(self, course: str, layout: str | None = None) -> SharedParameters | None:
        """The parameters to change, as `Learnt.own` gives them, once the course has been met."""
        if course not in self._met:
            self.meet(course)
        return self.learnt.own(course, layout)

    def meet(self, *courses: str) -> None:
        """Teach each course its items, unless that has been done."""
        for course in courses:
            if course not in self._met:
                self._met.add(course)
                self.teach(course, self.contents.of(course).items)

    def follow(self, contents: Contents) -> None:
        """Go on with these courses, and teach what differs."""
        old, self.contents = self.contents, contents
        for course in sorted(self._met):
            if contents.of(course) is not old.of(course):
                self.teach(course, contents.of(course).items, old.of(course).items)
        self.meet(*filter(None, contents.courses))

    def teach(
        self,
        course: str,
        items: Mapping[str, CourseItem],
        taught: Mapping[str, CourseItem] = MappingProxyType({}),
    ) -> None:
        """Take the priors and skills of the items that differ from those `taught` before.

        An item with no priors is like an unknown one, and gets its row with its first answer.
        """
        new = {name: item for name, item in items.items() if item != taught.get(name)}
        gone = [name for name, item in taught.items() if item != items.get(name)]
        if not ((new or gone) and (shared := self.learnt.own(course))):
            return
        online, (changed_items, changed_skills) = self._online(course), self._changed[course]

        def priors(name: str, item: CourseItem) -> tuple[float, float]:
            # A trained model has already fitted the ease and the guessing of the items it knows.
            is_fitted = name in online.fitted_items
            return (0.0, 0.0) if is_fitted else _priors(item.difficulty, item.choices)

        for name, item in new.items():
            has_priors = item.difficulty is not None or item.choices or name in online.fitted_items
            if has_priors and name not in shared.items.rows:
                left = 1 if item.difficulty is None else _VARIANCE_LEFT_BY_A_DIFFICULTY
                shared.items.add(name, left * online.item_variance(name))
        tags = {name: item.skills for name, item in new.items() if name in shared.items.rows}
        listed = shared.items.table["listed"]
        former = retagging.former_skills(shared, tags)
        values = {
            name: (
                retagging.listing(own, listed[shared.items.rows[name]]),
                *priors(name, new[name]),
            )
            for name, own in tags.items()
        }
        changed_items.update(_set(shared.items, ["listed", "prior", "guess"], values))
        unlisted = {name: (0,) for name in gone if name not in items}
        changed_items.update(_set(shared.items, ["listed"], unlisted))

        touched = [*new.values(), *(taught[name] for name in gone)]
        moved = {skill for name, own in former.items() for skill in (*own, *tags[name])}
        names = [*(skill for one in touched for skill in one.skills), *sorted(moved)]
        by_skill = {skill: list[str]() for skill in names}
        for name, item in items.items():
            for skill in () if item.retired else item.skills:
                if skill in by_skill:
                    by_skill[skill].append(name)
        counts = {}
        for name, own in by_skill.items():
            pairs = [priors(one, items[one]) for one in own] or [(0.0, 0.0)]
            prior, guess = map(fmean, zip(*pairs, strict=True))
            if name not in shared.skills.rows:
                row = shared.skills.add(name, online.skill_variance(name))
                shared.skills.table["item_ease"][row] = prior
            counts[name] = len(own), guess * (name not in online.fitted_skills)
        retagging.carry_over(shared, former, tags)
        for name in filter(by_skill.get, moved):
            retagging.remix(shared, name, by_skill[name])
        changed_skills.update(moved)
        changed_skills.update(_set(shared.skills, ["listed", "guess"], counts))
        if not (changed_items or changed_skills):
            del self._changed[course]

    def records(self) -> list[bytes]:
        """Parameter records of all that changed since the last call."""
        records = []
        for course, own in self._changed.items():
            records += self.learnt.records(course, *own)
        for course, tests in self._changed_tests.items():
            records += self.learnt.test_records(course, tests)
        self._changed.clear()
        self._changed_tests.clear()
        return records

    def _online(self, course: str) -> OnlineModel:
        online = self._engine.course(course).online
        assert online is not None
        return online


def result_piece(course: str, layout: str, test: str, result: Marked) -> bytes:
    """A result as `Learner.fold` takes it."""
    return msgspec.msgpack.encode((course, layout, {test: result}))


def pieces_of(course: str, layout: str, evidence: Evidence) -> Iterator[bytes]:
    """The evidence as `Learner.fold` takes it, halved until each piece is of bounded size."""
    piece, half = msgspec.msgpack.encode((course, layout, evidence)), len(evidence.items) // 2
    if len(piece) <= PIECE_BYTES or not half:
        yield piece
        return
    counts = np.frombuffer(evidence.answers, rows.ANSWER_EVIDENCE, half)["skills"]
    pairs = int(counts.sum())
    cuts = (
        half,
        pairs,
        half * rows.ANSWER_EVIDENCE.itemsize,
        pairs * rows.PAIR_EVIDENCE.itemsize,
    )
    parts = list(zip(msgspec.structs.astuple(evidence), cuts, strict=True))
    yield from pieces_of(course, layout, Evidence(*(part[:cut] for part, cut in parts)))
    yield from pieces_of(course, layout, Evidence(*(part[cut:] for part, cut in parts)))


@lru_cache(4096)
def _priors(difficulty: float | None, choices: int | None) -> tuple[float, float]:
    """An item's ease above that of an unknown one, and the chance of guessing it."""
    guess = 1 / choices if choices and choices > 1 else 0.0
    if difficulty is None:
        # Questions with few choices are made harder, so guessing adds little to the share right.
        return -_HARDER_FOR_GUESSING * guess, guess
    known = min(max(1 - difficulty / (1 - guess), _SUREST_PRIOR), 1 - _SUREST_PRIOR)
    return float(logit(np.float64(known))) * _SPREAD_OF_STUDENTS - _USUAL_LOGIT, guess


def _set(terms: Terms, columns: list[str], values: Mapping[str, tuple[float, ...]]) -> list[str]:
    """Set some columns in the rows of these names. Gives the names for which that is a change."""
    names = [name for name in values if name in terms.rows]
    table, places = terms.table[columns], [terms.rows[name] for name in names]
    were = table[places].tolist()
    table[places] = [values[name] for name in names]
    return [name for name, was in zip(names, were, strict=True) if was != values[name]]
