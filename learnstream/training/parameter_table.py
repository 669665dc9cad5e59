"""Fitted parameters as tables, and a bundle from a table of known BKT parameters."""

import csv
import re
from collections.abc import Callable
from functools import partial
from typing import Any, TextIO, TypeVar

import numpy as np

from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learnt
from learnstream.formats.sheets.rows import Row, read_rows
from learnstream.formats.sources import Source
from learnstream.models.bundle import Bundle
from learnstream.models.online.model import STARTER_PARAMETERS
from learnstream.models.skills.bkt import BKT
from learnstream.models.skills.evidence import ITEM_EASE
from learnstream.models.skills.logistic import LogisticTracer
from learnstream.models.skills.pfm import PFM
from learnstream.models.vocabulary import Vocabulary
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.training import BKT_PARAMETERS

Columns = dict[str, list[Any]]
_Model = TypeVar("_Model")

ANY_OTHER_SKILL = "(any other skill)"
"""Names the row of pooled values."""

# Names that already begin with apostrophes get one more, so that reading can undo it exactly.
_FORMULA = re.compile(r"'*[-+=@\t\r]")


def parameter_table(bundle: Bundle, name: str) -> Columns:
    """The named table of `TABLES`."""
    if name not in TABLES:
        raise InputError(f"there is no table {name!r}; choose from {', '.join(TABLES)}")
    return TABLES[name](bundle)


def write_csv(columns: Columns, output: TextIO) -> None:
    """Write a table, with an apostrophe before a name that a spreadsheet would run."""
    writer = csv.writer(output)
    writer.writerow(columns)
    for name, *values in zip(*columns.values(), strict=True):
        writer.writerow(["'" + name if _FORMULA.match(name) else name, *values])


def bundle_from_bkt_table(source: Source, course: str, encoding: str = "utf-8") -> Bundle:
    """A bundle of given parameters. Other skills get `ANY_OTHER_SKILL` or common values."""
    by_skill: dict[str, list[float]] = {}
    for row in read_rows(source, ("skill", "prior", "learn", "guess", "slip"), encoding):
        skill, values = row.text("skill"), _bkt_values(row)
        if _FORMULA.match(skill):
            skill = skill.removeprefix("'")
        if not skill:
            raise InputError(f"{row.where}: skill is empty")
        if by_skill.setdefault(skill, values) != values:
            raise InputError(f"{row.where}: an earlier row gives {skill!r} other parameters")
    if not by_skill:
        raise InputError("the table of BKT parameters has no rows")
    pooled = by_skill.pop(ANY_OTHER_SKILL, [STARTER_PARAMETERS[name] for name in BKT_PARAMETERS])
    model = BKT(*np.array([pooled, *by_skill.values()]).T.copy())
    return Bundle(course, Vocabulary(by_skill), skill_models={"bkt": model})


def _bkt_values(row: Row) -> list[float]:
    # The one optional column: under another name it would be read as no forgetting.
    alike = [column for column in row.table.columns if "forg" in column.casefold()]
    if alike and not row.table.has("forget"):
        raise InputError(f"{row.table.name}: name the column {alike[0]!r} forget, or remove it")
    values = {name: row.number(name, 0.0 if name == "forget" else None) for name in BKT_PARAMETERS}
    for name, value in values.items():
        if not 0 <= value <= 1:
            raise InputError(f"{row.where}: {name} is {value:g}, and must be from 0 to 1")
    for first, second in (("guess", "slip"), ("learn", "forget")):
        if round(values[first] + values[second], 9) > 1:
            raise InputError(
                f"{row.where}: {first} + {second} is above 1, "
                "so a wrong answer would count for more than a right one"
            )
    return list(values.values())


def _model(bundle: Bundle, name: str, kind: type[_Model]) -> _Model:
    model = bundle.skill_models.get(name)
    if not isinstance(model, kind):
        raise InputError(f"the bundle has no {name} model; it has {', '.join(bundle.skill_models)}")
    return model


def _by_skill(bundle: Bundle, columns: dict[str, Any]) -> Columns:
    rows = bundle.skills.rows
    values = {name: np.broadcast_to(column, rows).tolist() for name, column in columns.items()}
    return {"skill": [ANY_OTHER_SKILL, *bundle.skills.names]} | values


def _bkt(bundle: Bundle) -> Columns:
    model = _model(bundle, "bkt", BKT)
    return _by_skill(bundle, {name: getattr(model, name) for name in BKT_PARAMETERS})


def _bkt_items(bundle: Bundle) -> Columns:
    by_item = _model(bundle, "bkt", BKT).by_item
    if by_item is None:
        raise InputError(
            f"the bundle's BKT has no values for items; train with {option('bkt_per_item', True)}"
        )
    guess, slip = by_item[1:].T.tolist()
    return {"item": list(bundle.items.names), "guess": guess, "slip": slip}


def _pfm(bundle: Bundle) -> Columns:
    model = _model(bundle, "pfm", PFM)
    names = ("intercept", "ease", "gain", "loss")
    return _by_skill(bundle, {name: getattr(model, name) for name in names})


def _skills(bundle: Bundle) -> Columns:
    model = _model(bundle, "logistic", LogisticTracer)
    return _by_skill(bundle, {"ease": model.ease + model.skill_ease})


def _items(bundle: Bundle) -> Columns:
    ease = _model(bundle, "logistic", LogisticTracer).item_terms[1:, ITEM_EASE]
    return {"item": list(bundle.items.names), "ease": ease.tolist()}


def _blend(bundle: Bundle) -> Columns:
    weights = {name: bundle.blend_weights.get(name, 0.0) for name in bundle.skill_models}
    return {"term": [*weights, "intercept"], "weight": [*weights.values(), bundle.blend_intercept]}


def _learnt(name: str, bundle: Bundle) -> Columns:
    rows = Learnt(Engine([bundle])).tables(bundle.course)[name]
    if not rows:
        raise InputError(f"no {name} have been learnt for course {bundle.course!r}")
    return {column: [row[column] for row in rows] for column in rows[0]}


TABLES: dict[str, Callable[[Bundle], Columns]] = {
    "bkt": _bkt,
    "bkt-items": _bkt_items,
    "pfm": _pfm,
    "skills": _skills,
    "items": _items,
    "blend": _blend,
    **{f"learnt-{name}": partial(_learnt, name) for name in ("items", "skills", "weights")},
}
