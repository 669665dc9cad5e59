"""Trails from the predictions topic, in memory."""

from collections import OrderedDict, defaultdict
from contextlib import suppress

from pydantic import ValidationError

from learnstream.broker import Record
from learnstream.runtime.trail import extend_trail
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import Prediction
from learnstream.schemas.topics import student_key

_STUDENTS_KEPT = 20_000
_NONE = ((0, 0), b"")


class Trails:
    """Those of the students who played last, by digest, each with its (generation, seq)."""

    def __init__(self) -> None:
        self._trails: OrderedDict[bytes | None, tuple[tuple[int, int], bytes]] = OrderedDict()

    def of(self, key: StudentKey) -> bytes:
        return self._trails.get(student_key(*key), _NONE)[1]

    def take(self, records: list[Record]) -> None:
        predictions: defaultdict[bytes | None, list[Prediction]] = defaultdict(list)
        for record in records:
            with suppress(ValidationError):
                predictions[record.key].append(Prediction.model_validate_json(record.value or b""))
        for key, own in predictions.items():
            self._trails[key] = _extended(*self._trails.get(key, _NONE), own)
            self._trails.move_to_end(key)
        while len(self._trails) > _STUDENTS_KEPT:
            self._trails.popitem(last=False)


def _extended(
    reached: tuple[int, int], trail: bytes, predictions: list[Prediction]
) -> tuple[tuple[int, int], bytes]:
    new = []
    for prediction in predictions:
        if (prediction.generation, prediction.seq) > reached:
            reached = (prediction.generation, prediction.seq)
            new.append(prediction)
    generation = reached[0]
    current = (prediction for prediction in new if prediction.generation == generation)
    return reached, extend_trail(trail, generation, current)
