"""Fitting BKT straight from three columns, with no events made and nothing validated on folds."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from learnstream.models.arrays import Ints, ints
from learnstream.models.bundle import Bundle
from learnstream.models.skills.bkt import BKT
from learnstream.models.vocabulary import Vocabulary
from learnstream.schemas.errors import InputError, describe
from learnstream.schemas.events import Skills
from learnstream.schemas.training import BKTSettings
from learnstream.training.skills.bkt import distinct_runs, fit_runs

_SKILLS: TypeAdapter[tuple[str, ...]] = TypeAdapter(Skills)


def bundle_from_columns(
    columns: Iterable[Any], course: str, settings: BKTSettings, seed: int
) -> Bundle:
    """A BKT bundle from students, skills and marks, as `learnstream.fit_bkt` takes them."""
    students, skills, marks = (np.asarray(column).tolist() for column in columns)
    if not len(students) == len(skills) == len(marks) > 0:
        raise InputError(
            "give students, skills and correct as three columns of one length, above 0"
        )
    if settings.bkt_per_item:
        raise InputError("bkt_per_item= needs items; use train(logs, only='bkt')")
    if odd := set(marks) - {0, 1}:
        raise InputError(f"correct must be 0 or 1, or true or false, and has {odd.pop()!r}")
    names = {skill: _skill_name(skill) for skill in _distinct(skills, "skills")}
    vocabulary = Vocabulary(sorted(names.values()))
    who = _numbered(students, {one: row for row, one in enumerate(_distinct(students, "students"))})
    rows = _numbered(skills, {skill: vocabulary.row(name) for skill, name in names.items()})

    pairs, slots = np.unique(who * vocabulary.rows + rows, return_inverse=True)
    runs = distinct_runs(slots, pairs % vocabulary.rows, np.array(marks, bool), vocabulary.rows)
    fitted, _ = fit_runs(*runs, settings, np.random.default_rng([seed, 0]))
    return Bundle(course, vocabulary, skill_models={"bkt": BKT(*fitted.T.copy())})


def _distinct(values: list[Any], column: str) -> list[str | int]:
    distinct = list(dict.fromkeys(values))
    for value in distinct:
        if not isinstance(value, str | int) or value == "":
            raise InputError(f"{column} must be texts or whole numbers, and has {value!r}")
    return distinct


def _skill_name(skill: str | int) -> str:
    if "~~" in str(skill):
        raise InputError(f"{skill!r} is several skills; use train(logs, only='bkt') for such logs")
    try:
        return _SKILLS.validate_python((str(skill),))[0]
    except ValidationError as error:
        raise InputError(f"skills: {describe(error, skip=1)}") from None


def _numbered(values: list[Any], numbers: dict[str | int, int]) -> Ints:
    return ints(map(numbers.__getitem__, values))
