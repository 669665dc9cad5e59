"""The learner, which folds evidence into the shared parameters and says what changed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import TYPE_CHECKING, Protocol

import msgspec
import numpy as np

from learnstream.engine.arrays import logit
from learnstream.engine.learning import rows
from learnstream.engine.learning.beliefs import PIECE_BYTES, Beliefs, Evidence, Terms
from learnstream.engine.learning.fold import fold
from learnstream.engine.learning.learnt import Learnt

if TYPE_CHECKING:
    from learnstream.engine.engine import Engine

PERIOD = 20
"""In one process, the parameters change after every so many of a course's first attempts."""

_SUREST_PRIOR = 0.03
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


@dataclass
class _Changed:
    items: set[int] = field(default_factory=set)
    skills: set[int] = field(default_factory=set)
    weights: bool = False
    waiting: bool = False


class Learner:
    """Changes `learnt` in place. It reads no clock and does no I/O: equal inputs, equal records.

    Give it to `Engine.step` to learn in one process. Elsewhere, `fold` the steps' evidence.
    """

    def __init__(self, engine: "Engine", learnt: Learnt | None = None) -> None:
        self._engine, self.learnt = engine, learnt or Learnt(engine)
        self._changed: defaultdict[str, _Changed] = defaultdict(_Changed)

    def fold(self, piece: bytes) -> None:
        """Learn from one piece of `Step.evidence`. One that other models gave is ignored."""
        course, layout, evidence = _PIECES.decode(piece)
        if beliefs := self.learnt.own(course, layout):
            self._learn(course, beliefs, [evidence])

    def beliefs(self, course: str) -> Beliefs | None:
        """The parameters that `gather` changes; None if the course learns nothing."""
        return self.learnt.of(course) or self.learnt.own(course)

    def due_after(self, beliefs: Beliefs) -> int:
        """How many more first attempts `gather` takes before the parameters change."""
        return PERIOD - sum([len(evidence.items) for evidence in beliefs.waiting])

    def gather(self, course: str, beliefs: Beliefs, evidence: Evidence) -> None:
        """Keep the evidence, and learn once a whole period of it has come."""
        beliefs.waiting.append(evidence)
        self._changed[course].waiting = True
        if self.due_after(beliefs) <= 0:
            waiting, beliefs.waiting = beliefs.waiting, []
            self._learn(course, beliefs, waiting)

    def teach(self, course: str, items: Mapping[str, ItemPrior]) -> None:
        """Take the priors of the course's table, in place of any earlier table's."""
        if not (items and (beliefs := self.learnt.own(course))):
            return
        online = self._engine.course(course).online
        assert online is not None
        listed: dict[str, tuple[float, float, float]] = {}
        by_skill: defaultdict[str, list[tuple[float, float, float]]] = defaultdict(list)
        for name, item in items.items():
            # A trained model has already fitted the ease and the guessing of the items it knows.
            prior, guess = (0.0, 0.0) if online.has_fitted(name) else _priors(item, online.usual)
            listed[name] = 1.0, prior, guess
            for skill in item.skills:
                by_skill[skill].append(listed[name])
        changed = _Changed()
        for name, values in listed.items():
            variance = online.item_variance(name)
            variance *= 1 if items[name].difficulty is None else _VARIANCE_LEFT_BY_A_DIFFICULTY
            row = beliefs.items.rows.get(name) or beliefs.items.claim(name, variance, listed=True)
            _set(beliefs.items, row, ["listed", "prior", "guess"], values, changed.items)
        for name, own in by_skill.items():
            _, priors, guesses = zip(*own, strict=True)
            if not (row := beliefs.skills.rows.get(name, 0)):
                row = beliefs.skills.claim(name, online.skill_variance(name), listed=True)
                beliefs.skills.table["item_ease"][row] = fmean(priors)
            _set(
                beliefs.skills, row, ["listed", "guess"], (len(own), fmean(guesses)), changed.skills
            )
        if changed.items or changed.skills:
            self._changed[course].items |= changed.items
            self._changed[course].skills |= changed.skills

    def records(self) -> list[bytes]:
        """Parameter records of all that changed since the last call."""
        changes, self._changed = self._changed, defaultdict(_Changed)
        return [
            record
            for course, own in changes.items()
            for record in self.learnt.records(
                course, own.items, own.skills, weights=own.weights, waiting=own.waiting
            )
        ]

    def _learn(self, course: str, beliefs: Beliefs, evidence: Sequence[Evidence]) -> None:
        online, items, skills = self._engine.course(course).online, beliefs.items, beliefs.skills
        assert online is not None
        answers = np.frombuffer(b"".join([one.answers for one in evidence]), rows.ANSWER_EVIDENCE)
        pairs = np.frombuffer(b"".join([one.pairs for one in evidence]), rows.PAIR_EVIDENCE)
        undone = np.frombuffer(b"".join([one.undone for one in evidence]), rows.UNDONE)
        item_names = [name for one in evidence for name in one.items]
        item_rows = [
            items.rows.get(name)
            or (items.claim(name, online.item_variance(name)) if pull and name else 0)
            for name, pull in zip(item_names, answers["item_pull"].tolist(), strict=True)
        ]
        skill_rows = [
            skills.rows.get(name) or skills.claim(name, online.skill_variance(name))
            for one in evidence
            for name in one.skills
        ]
        term_rows = np.array(item_rows + skill_rows, np.intp)
        tables = beliefs.weights, items.table[: len(items.names)], skills.table, online.tuning
        undone_rows = fold(answers, pairs, undone, term_rows, *tables)
        changed = self._changed[course]
        changed.items.update(item_rows, undone_rows.tolist())
        changed.skills.update(skill_rows)
        changed.weights = True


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


def _priors(item: ItemPrior, usual: float) -> tuple[float, float]:
    """The item's ease above a `usual` logit, and the chance of guessing it."""
    guess = 1 / item.choices if item.choices and item.choices > 1 else 0.0
    if item.difficulty is None:
        return 0.0, guess
    known = np.clip(1 - item.difficulty / (1 - guess), _SUREST_PRIOR, 1 - _SUREST_PRIOR)
    return float(logit(known)) - usual, guess


def _set(
    terms: Terms, row: int, columns: list[str], values: tuple[float, ...], changed: set[int]
) -> None:
    if terms.table[columns][row].item() != values:
        terms.table[columns][row] = values
        changed.add(row)
