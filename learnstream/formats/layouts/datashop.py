"""DataShop's student-step and transaction exports, and the KDD Cup 2010 files made from them."""

import re
import sys
from collections import Counter
from functools import lru_cache
from operator import itemgetter

from learnstream.formats.layouts.layout import Getter, Layout
from learnstream.formats.marks import VERDICTS
from learnstream.formats.summary import listed, shown
from learnstream.formats.tables.cells import BLANKS, SKILL_SEPARATOR, as_word, key
from learnstream.formats.tables.table import Cells, Table
from learnstream.schemas.errors import option
from learnstream.schemas.reading import ReadSettings

HEADINGS = ("Anon Student Id", "Problem Name", "Step Name")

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


def fits(layout: Layout) -> bool:
    return _is_steps(layout.table) or layout.table.has("Anon Student Id", "Problem Name", "Outcome")


def lay_out(layout: Layout) -> None:
    layout.american, layout.skill_separator = True, SKILL_SEPARATOR
    layout.take("student_id", "Anon Student Id")
    problem, step = layout.cell("Problem Name"), layout.cell("Step Name")
    # Escaping keeps problem a/b with step c apart from problem a with step b/c.
    layout.compute("item", lambda cells: problem(cells).replace("/", r"\/") + "/" + step(cells))
    # Times may be whole minutes, in which a student can meet a problem twice.
    layout.take("occasion", "Problem View")
    if "skills" not in layout.mapping:
        places = _skill_columns(layout.table, layout.settings)
        layout.compute(
            "skills",
            lambda cells: SKILL_SEPARATOR.join([cells[at] for at in places if cells[at] != "."]),
        )
    (_steps if _is_steps(layout.table) else _transactions)(layout)


def _is_steps(table: Table) -> bool:
    return table.has(*HEADINGS) and any(map(table.has, ("First Attempt", "Correct First Attempt")))


def _steps(layout: Layout) -> None:
    """A row is one step, judged by its first attempt. A hint first is wrong."""
    kdd = layout.table.has("Correct First Attempt")
    layout.name = "KDD Cup steps" if kdd else "DataShop steps"
    outcome = layout.cell("Correct First Attempt", "First Attempt")
    layout.compute("correct", lambda cells: _verdict(outcome(cells)))
    if "correct" not in layout.mapping:
        again = _in_another_sample(layout)
        layout.set_aside = lambda cells: again(cells) or _unknown(outcome(cells))
    times = [layout.cell(name) for name in _STEP_TIMES]
    layout.compute(
        "timestamp",
        lambda cells: next((text for get in times if (text := get(cells)) not in _NO_VALUE), ""),
    )


def _transactions(layout: Layout) -> None:
    """A row is one attempt or hint request; only the first at a step counts."""
    layout.name, layout.follows_hints = "DataShop transactions", False
    outcome, kind = layout.cell("Outcome"), layout.cell("Student Response Type")
    stated, step = layout.cell("Attempt At Step"), layout.cell("Step Name")
    layout.counts_attempts = not layout.table.has("Attempt At Step")

    def verdict(cells: Cells) -> str:
        return "hint" if _is_hint(kind(cells), outcome(cells)) else _verdict(outcome(cells))

    def set_aside(cells: Cells) -> str:
        no_step = not (layout.counts_attempts or step(cells)) and stated(cells) in _NO_VALUE
        at_no_step = "transactions at no step" if no_step and verdict(cells) else ""
        return _unknown(verdict(cells)) or at_no_step

    layout.set_aside = set_aside
    layout.compute("correct", verdict)
    layout.compute("attempt", _attempts(layout, verdict))
    layout.take("event_id", "Transaction Id")
    layout.take("timestamp", "Time")
    layout.take("time_zone", "Time Zone")
    layout.take("action", "Action")
    layout.take("group", "Class")
    if "group" not in layout.mapping:
        layout.take("school", "School")


def _in_another_sample(layout: Layout) -> Getter:
    """An export of several samples repeats a step in each sample that holds it."""
    if not layout.table.has("Sample"):
        return lambda _cells: ""
    sample = layout.cell("Sample")
    parts = [layout.cell(name) for name in (*HEADINGS, "Problem View", *_STEP_TIMES)]
    first_seen_in: dict[int, str] = {}

    def again(cells: Cells) -> str:
        step, name = hash(tuple([part(cells) for part in parts])), sys.intern(sample(cells))
        seen = first_seen_in.setdefault(step, name) != name
        return "steps repeated in another sample" if seen else ""

    return again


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
    names = listed(models) or "none"
    raise table.error(f"it has {cause}; choose one with {option('skill_model')}: {names}")


@lru_cache(maxsize=1024)
def _is_hint(kind: str, outcome: str) -> bool:
    return key(kind) == "hintrequest" or bool(_HINT.search(outcome.casefold()))


@lru_cache(maxsize=1024)
def _verdict(outcome: str) -> str:
    word = as_word(outcome)
    if word in _UNGRADED:
        return ""
    if word == "ok" or _WRONG.search(word):
        return "right" if word == "ok" else "wrong"
    return outcome


@lru_cache(maxsize=1024)
def _unknown(outcome: str) -> str:
    word = as_word(_verdict(outcome))
    unknown = word[:1].isalpha() and word not in VERDICTS
    return f"rows with the outcome {shown(outcome)}" if unknown else ""


def _attempts(layout: Layout, verdict: Getter) -> Getter:
    """As the file states it, or else counted in file order."""
    stated = layout.cell("Attempt At Step")
    parts = [layout.cell(name) for name in (*HEADINGS, *_OCCASION)]
    # A curriculum may have two levels of one name.
    parts += [
        itemgetter(at) for at, name in enumerate(layout.table.keys) if name.startswith("level(")
    ]
    seen: Counter[int] = Counter()
    # Some tutors leave hints out of their count, and then state 1 for the attempt after them.
    begun: set[int] = set()

    def attempt(cells: Cells) -> str:
        outcome, given = verdict(cells), stated(cells)
        if not outcome:
            return ""
        step = hash(tuple([part(cells) for part in parts]))
        seen[step] += 1
        if given not in (*_NO_VALUE, "1"):
            begun.discard(step)
            return given
        number = seen[step] if given != "1" or step in begun else 1
        if outcome == "hint" or given != "1":
            begun.add(step)
        return str(number)

    return attempt
