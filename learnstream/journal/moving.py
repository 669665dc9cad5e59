"""The marks by which an export carries what was decided and what was learnt to another host."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from learnstream.engine.state import SkillState, StudentState, is_unsettled
from learnstream.journal.lives import NO_LIFE, Lives, in_records, lives_of
from learnstream.models.online.parameters import Record
from learnstream.models.online.rows import WEIGHTS
from learnstream.schemas.errors import InputError
from learnstream.schemas.identity import StudentKey, student_digest
from learnstream.schemas.marks import LivesMark, ParametersMark
from learnstream.schemas.workload import in_batches

_LINE_BYTES = 256 * 1024
_LARGEST_NUMBER = 2**37  # As a Unix time, it is before the year 9999.
_RECORD = msgspec.msgpack.Decoder(Record)
_DEFAULTS: dict[str, Any] = msgspec.structs.asdict(NO_LIFE)


def lives_marks(key: StudentKey, generation: int, lives: Lives, options: str) -> list[LivesMark]:
    """At least one, since a student with no skills has a generation too."""
    student = student_digest(*key).hex()
    return [
        LivesMark(
            student=student,
            generation=generation,
            course=key[0],
            options=options,
            lives={name: _fields_of(life) for name, life in part.items()},
        )
        for part in [*in_records(lives)] or [{}]
    ]


def read_lives(mark: LivesMark) -> dict[str, SkillState]:
    """The mark's lives. A damaged one is refused here, since a journal would keep it for good."""
    lives = {}
    for name, fields in mark.lives.items():
        try:
            if fields.keys() - _DEFAULTS.keys() or not _is_in_range([*fields.values()]):
                raise ValueError("it has an unknown field, or a number out of range")
            given = [fields.get(field, _in_json(usual)) for field, usual in _DEFAULTS.items()]
            lives[name] = msgspec.convert(given, SkillState)
        except (ValueError, msgspec.ValidationError) as error:
            raise InputError(f"a mark's life of skill {name!r} is damaged: {error}") from None
    return lives


def has_lives(state: StudentState, lives: Lives) -> bool:
    """Whether a handover of these would change nothing, now or after a derivation that is due."""
    own = lives_of(state)
    return not is_unsettled(state) and all(own.get(name) == lives[name] for name in lives)


def answers_learnt(records: Iterable[bytes]) -> dict[str, int]:
    """By course, how many answers these parameter records were learnt from."""
    return {
        one.course: int(np.frombuffer(one.weights, WEIGHTS)["answers"][0])
        for one in map(_RECORD.decode, records)
        # An earlier release's have another size, and are of no use to today's models.
        if one.weights and len(one.weights) == WEIGHTS.itemsize
    }


def parameters_marks(records: Sequence[bytes], options: str) -> Iterator[ParametersMark]:
    """A course's weights come last: their count tells a new host whether it has had the rest."""
    read = [(record, _RECORD.decode(record)) for record in records]
    for course, answers in answers_learnt(records).items():
        terms = [record for record, one in read if one.course == course and not one.weights]
        weights = [record for record, one in read if one.course == course and one.weights]
        for some in in_batches([*terms, weights[-1]] if answers else [], len, _LINE_BYTES):
            packed = b64encode(zlib.compress(msgspec.msgpack.encode(some))).decode()
            yield ParametersMark(course=course, options=options, answers=answers, parameters=packed)


def records_to_add(marks: Iterable[ParametersMark], held: Iterable[bytes]) -> list[bytes]:
    """The marks' records, but for courses in which a host with `held` has learnt as much."""
    learnt, records = answers_learnt(held), []
    for mark in marks:
        if mark.answers > learnt.get(mark.course, 0):
            try:
                packed = zlib.decompress(b64decode(mark.parameters))
                records += msgspec.msgpack.decode(packed, type=list[bytes])
                answers_learnt(records)
            except (ValueError, zlib.error, msgspec.DecodeError):
                raise InputError(f"the parameters of course {mark.course!r} are damaged") from None
    return records


def _fields_of(life: SkillState) -> dict[str, Any]:
    fields = msgspec.structs.asdict(life).items()
    return {name: _in_json(value) for name, value in fields if value != _DEFAULTS[name]}


def _in_json(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def _is_in_range(value: object) -> bool:
    if isinstance(value, list):
        return all(map(_is_in_range, value))
    if isinstance(value, float):
        return abs(value) < _LARGEST_NUMBER
    return not isinstance(value, int) or 0 <= value < _LARGEST_NUMBER
