"""The learner, which folds evidence into the shared parameters and says what changed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Protocol

import msgspec
import numpy as np

from learnstream.engine.arrays import logit
from learnstream.engine.learning import rows
from learnstream.engine.learning.beliefs import PIECE_BYTES, Beliefs, Evidence, Terms
from learnstream.engine.learning.fold import fold
from learnstream.engine.learning.layer import USUAL_LOGIT
from learnstream.engine.learning.learnt import Learnt
from learnstream.engine.learning.rows import Buffer
from learnstream.engine.learning.served import Online

if TYPE_CHECKING:
    from learnstream.engine.engine import Engine

_SUREST_PRIOR = 0.03
_HARDER_FOR_GUESSING = 1.5
# A share right is a mean over students, so an average one's logit lies further from zero.
_SPREAD_OF_STUDENTS = 1.15
_VARIANCE_LEFT_BY_A_DIFFICULTY = 0.4
_PIECES = msgspec.msgpack.Decoder(tuple[str, str, Evidence])


class ItemPrior(Protocol):
    """What a course's table says about an item."""

    @property
    def skills(self) -> tuple[str, ...]: ...
    @property
    def difficulty(self) -> float | None: ...
    @property
    def choices(self) -> int | None: ...


class Learner:
    """Changes `learnt` in place. It reads no clock and does no I/O: equal inputs, equal records.

    Give it to `Engine.step` to learn from each answer at once. Otherwise `fold` a step's evidence.
    """

    def __init__(
        self,
        engine: "Engine",
        learnt: Learnt | None = None,
        items: Mapping[str, ItemPrior] | None = None,
    ) -> None:
        """Every course is taught the `items` when it is first met."""
        self._items, self._met = items or {}, set[str]()
        self._engine, self.learnt = engine, learnt or Learnt(engine)
        self._changed: defaultdict[str, tuple[set[str | None], set[str | None]]]
        self._changed = defaultdict(lambda: (set(), set()))

    def fold(self, piece: bytes) -> None:
        """Learn from one piece of `Step.evidence`. One that other models gave is ignored."""
        course, layout, evidence = _PIECES.decode(piece)
        if not (beliefs := self.own(course, layout)):
            return
        online, items, skills = self._online(course), beliefs.items, beliefs.skills
        new = online.make_room(beliefs, evidence.items, evidence.skills)
        undone = np.frombuffer(evidence.undone, rows.UNDONE).copy()
        fold(
            np.frombuffer(evidence.answers, rows.ANSWER_EVIDENCE).copy(),
            np.frombuffer(evidence.pairs, rows.PAIR_EVIDENCE).copy(),
            undone,
            np.array(beliefs.term_rows(evidence.items, evidence.skills)),
            beliefs.weights,
            items.table,
            skills.table,
            online.tuning,
        )
        self.note(course, beliefs, evidence.items, evidence.skills, new, undone)

    def note(
        self,
        course: str,
        beliefs: Beliefs,
        items: Sequence[str | None],
        skills: Sequence[str],
        new: Sequence[str],
        undone: Buffer,
    ) -> None:
        """Tidy up after these were learnt from. A `new` item that took no pull is dropped."""
        changed_items, changed_skills = self._changed[course]
        changed_items.update(items)
        changed_skills.update(skills)
        terms = beliefs.items
        if len(undone):
            changed_items.update(
                terms.names[row] for row in np.frombuffer(undone, rows.UNDONE)["row"].tolist()
            )
        for name in new:
            if not terms.table[terms.rows[name]]["answers"]:
                terms.drop(name)
                changed_items.discard(name)
        if terms.is_full:
            changed_items.update(terms.trim())
        if beliefs.skills.is_full:
            changed_skills.update(beliefs.skills.trim())

    def own(self, course: str, layout: str | None = None) -> Beliefs | None:
        """The parameters to change, as `Learnt.own` gives them, once the course has been met."""
        if self._items:
            self.meet(course)
        return self.learnt.own(course, layout)

    def meet(self, course: str) -> None:
        """Teach the course this learner's items, unless that has been done."""
        if self._items and course not in self._met:
            self._met.add(course)
            self.teach(course, self._items)

    def teach(self, course: str, items: Mapping[str, ItemPrior]) -> None:
        """Take the priors of the course's table. Items that it does not name keep theirs."""
        if not (items and (beliefs := self.learnt.own(course))):
            return
        online, listed = self._online(course), {}
        by_skill: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
        for name, item in items.items():
            # A trained model has already fitted the ease and the guessing of the items it knows.
            listed[name] = (0.0, 0.0) if online.has_fitted(name) else _priors(item)
            if name not in beliefs.items.rows:
                left = 1 if item.difficulty is None else _VARIANCE_LEFT_BY_A_DIFFICULTY
                beliefs.items.add(name, left * online.item_variance(name))
            if _set(beliefs.items, name, ["listed", "prior", "guess"], (1, *listed[name])):
                self._changed[course][0].add(name)
            for skill in item.skills:
                by_skill[skill].append(listed[name])
        for name, own in by_skill.items():
            prior, guess = map(fmean, zip(*own, strict=True))
            if name not in beliefs.skills.rows:
                row = beliefs.skills.add(name, online.skill_variance(name))
                beliefs.skills.table["item_ease"][row] = prior
            guess *= not online.has_fitted_skill(name)
            if _set(beliefs.skills, name, ["listed", "guess"], (len(own), guess)):
                self._changed[course][1].add(name)

    def records(self) -> list[bytes]:
        """Parameter records of all that changed since the last call."""
        changes = dict(self._changed)
        self._changed.clear()
        return [one for course, own in changes.items() for one in self.learnt.records(course, *own)]

    def _online(self, course: str) -> Online:
        online = self._engine.course(course).online
        assert online is not None
        return online


def pieces_of(course: str, layout: str, evidence: Evidence) -> Iterator[bytes]:
    """The evidence as `Learner.fold` takes it, halved until each piece is of bounded size."""
    piece, half = msgspec.msgpack.encode((course, layout, evidence)), len(evidence.items) // 2
    if len(piece) <= PIECE_BYTES or not half:
        yield piece
        return
    counts = np.frombuffer(evidence.answers, rows.ANSWER_EVIDENCE, half)["skills"]
    pairs, undone = int(counts.sum()), len(evidence.undone) // rows.UNDONE.itemsize // 2
    cuts = (
        half,
        pairs,
        half * rows.ANSWER_EVIDENCE.itemsize,
        pairs * rows.PAIR_EVIDENCE.itemsize,
        undone * rows.UNDONE.itemsize,
    )
    parts = list(zip(msgspec.structs.astuple(evidence), cuts, strict=True))
    yield from pieces_of(course, layout, Evidence(*(part[:cut] for part, cut in parts)))
    yield from pieces_of(course, layout, Evidence(*(part[cut:] for part, cut in parts)))


def _priors(item: ItemPrior) -> tuple[float, float]:
    """The item's ease above that of an unknown one, and the chance of guessing it."""
    guess = 1 / item.choices if item.choices and item.choices > 1 else 0.0
    if item.difficulty is None:
        # Questions with few choices are made harder, so guessing adds little to the share right.
        return -_HARDER_FOR_GUESSING * guess, guess
    known = np.clip(1 - item.difficulty / (1 - guess), _SUREST_PRIOR, 1 - _SUREST_PRIOR)
    return float(logit(known)) * _SPREAD_OF_STUDENTS - USUAL_LOGIT, guess


def _set(terms: Terms, name: str, columns: list[str], values: tuple[float, ...]) -> bool:
    """Whether that changed anything."""
    table, row = terms.table[columns], terms.rows[name]
    was, table[row] = table[row].item(), values
    return bool(was != values)
