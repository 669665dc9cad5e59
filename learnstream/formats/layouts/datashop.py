"""DataShop's student-step and transaction exports, and the KDD Cup 2010 files made from them."""

import re
import sys
from collections import Counter

from learnstream.formats.layouts.layout import Getter, Layout
from learnstream.formats.marks import VERDICTS
from learnstream.formats.summary import SetAside, listed, shown
from learnstream.formats.tables.cells import BLANKS, SKILL_SEPARATOR, as_word, key
from learnstream.formats.tables.table import Cells, Table
from learnstream.schemas.reading import ReadSettings

HEADER = ("Anon Student Id", "Problem Name", "Step Name")

_SKILL_COLUMN = re.compile(
    r"(?:KC|Knowledge Component)[ _]*(?:[(\uff08](.*)[)\uff09])?(?:\.\d+)?", re.IGNORECASE
)
_STEP_TIMES = ("First Transaction Time", "Step End Time", "Step Start Time")
_OCCASION = ("Sample Name", "Problem View", "Problem Start Time")
_NO_VALUE = ("", ".")
_UNGRADED = BLANKS | {"unknown", "study", "ungraded"}
# Tutors have their own words for a hint and for a foreseen mistake.
_HINT = re.compile("hint|help")
_WRONG = re.compile("hint|help|error|bug|jit|incorrect")


def is_steps(table: Table) -> bool:
    return table.has(*HEADER) and (table.has("First Attempt") or table.has("Correct First Attempt"))


def is_transactions(table: Table) -> bool:
    return table.has("Anon Student Id", "Problem Name", "Outcome")


def steps(layout: Layout, settings: ReadSettings) -> None:
    """A row is one step, judged by its first attempt. A hint first is wrong."""
    kdd = layout.table.has("Correct First Attempt")
    layout.name = "KDD Cup steps" if kdd else "DataShop steps"
    _common(layout, settings)
    outcome = layout.cell("Correct First Attempt", "First Attempt")
    layout.compute("correct", _in_one_sample(layout, lambda cells: _verdict(outcome(cells))))
    times = [layout.cell(name) for name in _STEP_TIMES]
    layout.compute(
        "timestamp",
        lambda cells: next((text for get in times if (text := get(cells)) not in _NO_VALUE), ""),
    )


def transactions(layout: Layout, settings: ReadSettings) -> None:
    """A row is one attempt or hint request; only the first at a step counts."""
    layout.name = "DataShop transactions"
    _common(layout, settings)
    outcome, kind = layout.cell("Outcome"), layout.cell("Student Response Type")

    def verdict(cells: Cells) -> str:
        asked = key(kind(cells)) == "hintrequest" or _HINT.search(outcome(cells).casefold())
        return "hint" if asked else _verdict(outcome(cells))

    layout.compute("correct", verdict)
    layout.take("event_id", "Transaction Id")
    layout.take("timestamp", "Time")
    layout.take("time_zone", "Time Zone")
    layout.take("group", "Class")
    layout.take("action", "Action")
    layout.compute("attempt", _attempts(layout, verdict))
    layout.counts_attempts = not layout.table.has("Attempt At Step")


def _in_one_sample(layout: Layout, get: Getter) -> Getter:
    """An export of several samples repeats a step in each sample that holds it."""
    if not layout.table.has("Sample"):
        return get
    sample = layout.cell("Sample")
    parts = [layout.cell(name) for name in (*HEADER, "Problem View", *_STEP_TIMES)]
    first_seen_in: dict[int, str] = {}

    def once(cells: Cells) -> str:
        step, name = hash(tuple([part(cells) for part in parts])), sys.intern(sample(cells))
        if first_seen_in.setdefault(step, name) != name:
            raise SetAside("steps repeated in another sample")
        return get(cells)

    return once


def _common(layout: Layout, settings: ReadSettings) -> None:
    layout.american = True
    layout.take("student_id", "Anon Student Id")
    problem, step = layout.cell("Problem Name"), layout.cell("Step Name")
    # Escaping keeps problem a/b with step c apart from problem a with step b/c.
    layout.compute("item", lambda cells: problem(cells).replace("/", r"\/") + "/" + step(cells))
    if "skills" not in layout.mapping:
        places = _skill_columns(layout.table, settings)
        layout.compute(
            "skills",
            lambda cells: SKILL_SEPARATOR.join([cells[at] for at in places if cells[at] != "."]),
        )


def _skill_columns(table: Table, settings: ReadSettings) -> list[int]:
    """A transaction export repeats a model's column for each skill; pandas adds .1 to a repeat."""
    models: dict[str, list[int]] = {}
    for place, column in enumerate(table.columns):
        if found := _SKILL_COLUMN.fullmatch(column):
            models.setdefault((found[1] or "Default").strip(), []).append(place)
    if settings.skill_model is None and len(models) < 2:
        return next(iter(models.values()), [])
    wanted = settings.skill_model or "Default"
    alike = [name for name in models if name.casefold() == wanted.casefold()]
    if wanted in models or len(alike) == 1:
        return models.get(wanted) or models[alike[0]]
    if settings.skill_model is None and settings.item_skills:
        return []
    cause = f"no skill model {shown(wanted)}" if settings.skill_model else "several skill models"
    raise table.error(f"it has {cause}; choose one with --skill-model: {listed(models) or 'none'}")


def _verdict(outcome: str) -> str:
    word = as_word(outcome)
    if word in _UNGRADED:
        return ""
    if word == "ok" or _WRONG.search(word):
        return "right" if word == "ok" else "wrong"
    if word[0].isalpha() and word not in VERDICTS:
        raise SetAside(f"rows with the outcome {shown(outcome)}")
    return outcome


def _attempts(layout: Layout, verdict: Getter) -> Getter:
    """As the file states it, or else counted in file order. A hint always uses up an attempt."""
    stated, step_name = layout.cell("Attempt At Step"), layout.cell("Step Name")
    levels = [column for column in layout.table.columns if key(column).startswith("level(")]
    parts = [layout.cell(name) for name in (*HEADER, *_OCCASION, *levels)]
    has_steps = layout.table.has("Attempt At Step")
    seen: Counter[int] = Counter()

    def attempt(cells: Cells) -> str:
        outcome, given = verdict(cells), stated(cells)
        if not outcome:
            return ""
        if has_steps and given in _NO_VALUE and not step_name(cells):
            raise SetAside("transactions at no step")
        step = hash(tuple([part(cells) for part in parts]))
        if outcome == "hint" or given in _NO_VALUE or step in seen:
            seen[step] += 1
        return str(seen[step] or 1) if given in (*_NO_VALUE, "1") else given

    return attempt
