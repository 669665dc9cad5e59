"""The shared parameters of every course: the value that the pure engine is given."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np

from learnstream.engine.bundle import Bundle
from learnstream.engine.learning import rows
from learnstream.engine.learning.beliefs import Beliefs, Record, Terms
from learnstream.schemas.errors import OperationError

if TYPE_CHECKING:
    from learnstream.engine.engine import Engine

_encode = msgspec.msgpack.Encoder().encode
_RECORDS = msgspec.msgpack.Decoder(Record)


class Learnt:
    """Starts at the engine's priors, and changes through parameter records. It names no student."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._courses: dict[str, Beliefs] = {}
        self._owned: set[str] = set()
        """The courses whose parameters no copy shares."""

    def of(self, course: str) -> Beliefs | None:
        """The course's parameters, for reading; None while they are its priors."""
        return self._courses.get(course)

    def own(self, course: str, layout: str | None = None) -> Beliefs | None:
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
        if beliefs := self.own(read.course, read.layout):
            beliefs.apply(read)

    def records(
        self, course: str, items: Iterable[str | None], skills: Iterable[str | None]
    ) -> list[bytes]:
        """Records of the course's weights, and of those items and skills."""
        beliefs, layout = self._courses[course], self._engine.course(course).id
        records = [Record(course, layout, items=piece) for piece in beliefs.items.changes(items)]
        records += [Record(course, layout, skills=one) for one in beliefs.skills.changes(skills)]
        return list(map(_encode, [*records, Record(course, layout, beliefs.weights.tobytes())]))

    def snapshot(self) -> list[bytes]:
        """Records that turn a new `Learnt` into this one."""
        snapshot = []
        for course, beliefs in self._courses.items():
            prior = self._engine.course(course).prior
            assert prior is not None
            # A name that the bundle starts with may have been dropped since.
            items, skills = (
                beliefs.items.rows | prior.items.rows,
                beliefs.skills.rows | prior.skills.rows,
            )
            snapshot += self.records(course, items, skills)
        return snapshot

    def copy(self) -> Self:
        """A course's parameters are shared with the copy until either changes them."""
        twin = type(self)(self._engine)
        twin._courses, self._owned = self._courses.copy(), set()
        return twin

    def answers(self, course: str) -> int:
        """The version of the course's parameters: how many answers they were learnt from."""
        beliefs = self._read(course)
        return int(beliefs.weights["answers"][0]) if beliefs else 0

    def item_answers(self, course: str, item: str) -> int:
        """How many answers the item's ease was learnt from."""
        beliefs = self._read(course)
        return (
            int(beliefs.items.table["answers"][beliefs.items.rows.get(item, 0)]) if beliefs else 0
        )

    def bundle(self, course: str) -> Bundle:
        """The course's bundle, starting from what has been learnt."""
        served, beliefs = self._engine.course(course), self._read(course)
        layer = beliefs.inside(served.online.layer) if beliefs and served.online else None
        return replace(served.bundle, course=course, layer=layer or served.bundle.layer)

    def tables(self, course: str) -> dict[str, list[dict[str, Any]]]:
        """The items, skills and weights for a person to read: logits, and their deviations."""
        if not (beliefs := self._read(course)):
            return {"items": [], "skills": [], "weights": []}
        weights = beliefs.weights[0]
        deviations = np.sqrt(np.diag(weights["covariance"])).tolist()
        return {
            "items": _table("item", beliefs.items, "prior"),
            "skills": _table("skill", beliefs.skills, "item_ease"),
            "weights": [
                {"term": name, "weight": weight, "deviation": deviation}
                for name, weight, deviation in zip(
                    rows.FEATURES, weights["mean"].tolist(), deviations, strict=True
                )
            ],
        }

    def _read(self, course: str) -> Beliefs | None:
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
