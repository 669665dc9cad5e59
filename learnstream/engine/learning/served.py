"""The online model as one course serves it: its rows in a batch, and the outlook that they give."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from learnstream.engine.arrays import Bools, Floats, Ints, logit
from learnstream.engine.bundle import Bundle
from learnstream.engine.learning import rows
from learnstream.engine.learning.beliefs import Beliefs, Evidence
from learnstream.engine.learning.layer import Layer
from learnstream.engine.learning.online import DAY, follow
from learnstream.engine.learning.rows import Rows
from learnstream.engine.outlook import ModelOutlook, Outlook
from learnstream.engine.practice import Practice

_NO_PULLS = np.zeros(0, rows.PULL)
_NEW_PULL = bytes(rows.PULL.itemsize)
_VARIANCE_OF_A_FITTED_SKILL = 0.01


class Own(NamedTuple):
    """The students' own rows, which a run changes in place. No `pulls`, no evidence."""

    students: Rows
    slots: Rows
    pulls: Rows = _NO_PULLS


class Run(NamedTuple):
    """What `online.follow` filled in. `after` has a student's row and a slot for each pair."""

    predicted: Floats
    readings: Floats
    after: Own
    evidence: tuple[bytes, bytes, bytes]

    def evidence_on(self, items: list[str | None], skills: list[str]) -> Evidence:
        return Evidence(items, skills, *self.evidence)


class Online:
    """A bundle's layer, with its priors worked out."""

    def __init__(self, bundle: Bundle, layer: Layer) -> None:
        self.layer, self._bundle = layer, bundle
        self.tuning = layer.tuning(timed=bundle.timed and not layer.alone)
        self.prior = Beliefs(layer, self.tuning)
        tuning = self.tuning[0]
        self.usual = float(Layer(True, layer.layout).tuning(False)["mean"][0, rows.CONSTANT])
        """The logit of an average student on an item of which nothing is known."""
        self._item_variances = float(tuning["item_variance"]), float(tuning["seen_variance"])
        self._skill_variance = float(tuning["skill_variance"])
        weighted = (bundle.skill_models[name] for name, w in bundle.blend_weights.items() if w)
        self._reads_items = any(model.reads_items for model in weighted)
        student, slot = np.zeros(1, rows.STUDENT), np.zeros(1, rows.SLOT)
        student["variance"], slot["variance"] = tuning["student_variance"], tuning["slot_variance"]
        slot["unmastered"], slot["lasts"] = 1 - tuning["prior"], DAY
        self._new_student, self._new_slot = student.tobytes(), slot.tobytes()

    def has_fitted(self, item: str) -> bool:
        """Whether the trained models already know the item's ease."""
        return self._reads_items and item in self._bundle.items

    def item_variance(self, item: str) -> float:
        return self._item_variances[self.has_fitted(item)]

    def skill_variance(self, skill: str) -> float:
        return _VARIANCE_OF_A_FITTED_SKILL if skill in self._bundle.skills else self._skill_variance

    def own(self, students: Sequence[bytes], slots: Sequence[bytes], pulls: Sequence[bytes]) -> Own:
        """Stored rows as arrays. An empty row is a new one."""
        join = bytearray().join
        return Own(
            np.frombuffer(join([row or self._new_student for row in students]), rows.STUDENT),
            np.frombuffer(join([row or self._new_slot for row in slots]), rows.SLOT),
            np.frombuffer(join([row or _NEW_PULL for row in pulls]), rows.PULL),
        )

    def run(
        self,
        questions: Rows,
        pairs: Rows,
        term_rows: Ints,
        own: Own,
        beliefs: Beliefs,
        items: Rows | None = None,
    ) -> Run:
        """See `online.follow`. `items` stands in for the table of `beliefs`."""
        asked, paired = len(questions), len(pairs)
        predicted, readings = np.empty((asked, 2)), np.empty((paired, len(rows.READING)))
        after = Own(np.empty(paired, rows.STUDENT), np.empty(paired, rows.SLOT))
        told, told_pairs = (
            np.empty(asked, rows.ANSWER_EVIDENCE),
            np.empty(paired, rows.PAIR_EVIDENCE),
        )
        undone = np.empty(asked * rows.UNDOABLE, rows.UNDONE)
        answers, answer_pairs, undone_count = follow(
            questions,
            pairs,
            term_rows,
            *own,
            beliefs.weights,
            beliefs.items.table if items is None else items,
            beliefs.skills.table,
            self.tuning,
            predicted,
            readings,
            after.students,
            after.slots,
            told,
            told_pairs,
            undone,
        )
        evidence = (
            told[:answers].tobytes(),
            told_pairs[:answer_pairs].tobytes(),
            undone[:undone_count].tobytes(),
        )
        return Run(predicted, readings, after, evidence)


class OnlineOutlook(Outlook):
    """The outlook of the online model, alone or on top of the `trained` models' outlook."""

    def __init__(
        self,
        online: Online,
        beliefs: Beliefs,
        trained: ModelOutlook | None,
        practice: Practice,
        skill_rows: Ints,
        own: Own,
        readings: Floats,
    ) -> None:
        self._online, self._beliefs, self._trained = online, beliefs, trained
        self._skill_rows, self._own, self._readings = skill_rows, own, readings
        self.practice = practice
        self.is_calibrated = trained.is_calibrated if trained else True

    @property
    def now(self) -> Floats:
        return self._readings[:, rows.P_CORRECT]

    @property
    def mastery(self) -> Floats | None:
        return self._trained.mastery if self._trained else self._readings[:, rows.P_MASTERY]

    @cached_property
    def forecast(self) -> Floats:
        if self._trained:
            return self._trained.forecast_from(self.now)
        return self._readings[:, rows.FORECAST]

    def after(self, correct: Bools) -> "OnlineOutlook":
        count, beliefs = len(correct), self._beliefs
        places, trained = np.arange(count), self._trained and self._trained.after(correct)
        questions, pairs = np.zeros(count, rows.QUESTION), np.zeros(count, rows.PAIR)
        questions["student"] = pairs["slot"] = places
        questions["skills"] = questions["counted"] = 1
        questions["correct"] = correct
        if self._trained and trained:
            questions["trained"], pairs["trained"] = logit(self._trained.now), logit(trained.now)
        typical, skills = beliefs.items.table[:1].repeat(count), beliefs.skills.table
        typical["ease"] = skills["item_ease"][self._skill_rows]
        typical["guess"] = skills["guess"][self._skill_rows]
        own = Own(self._own.students.copy(), self._own.slots.copy())
        term_rows = np.concatenate([places, self._skill_rows])
        readings = self._online.run(questions, pairs, term_rows, own, beliefs, typical).readings
        practice = self.practice.after(correct)
        return OnlineOutlook(
            self._online, beliefs, trained, practice, self._skill_rows, own, readings
        )

    def take(self, chosen: Ints | Bools) -> "OnlineOutlook":
        return OnlineOutlook(
            self._online,
            self._beliefs,
            self._trained and self._trained.take(chosen),
            self.practice.take(chosen),
            self._skill_rows[chosen],
            Own(self._own.students[chosen], self._own.slots[chosen]),
            self._readings[chosen],
        )

    def numbers(self) -> Floats:
        students, slots, _ = self._own
        own: list[Floats] = [
            students.view(np.float32).reshape(len(slots), -1),
            slots.view(np.float64).reshape(len(slots), -1),
        ]
        return np.hstack([*own, self._trained.numbers()] if self._trained else own)
