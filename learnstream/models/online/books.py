"""The books: the rows in which a ledger keeps answers, and the kernel that counts them there.

An *asker* is a student who has a question. A *pair* is one skill of one question, and a *slot* one
skill of one student. Times are NaN where unknown. None of these rows is stored as it is.
"""

from struct import Struct
from typing import Any

import numpy as np

from learnstream.models.compiled import arithmetic, compiled
from learnstream.models.online import rows
from learnstream.models.online.rows import Buffer, Row
from learnstream.models.practice import remember

RECENT_ITEMS, SKILL_ITEMS = 12, 16
"""How many of the latest items are kept for a student, and for each of their skills."""


def _fields(kind: str, names: str) -> list[tuple[Any, ...]]:
    return [(name, kind) for name in names.split()]


_BOOK = [
    *_fields("f8", "answered_at practised_at"),
    *_fields("i8", "attempts history items_kept"),
    ("items", "<u4", SKILL_ITEMS),
]
ASKER = np.dtype([*_BOOK, ("online", rows.STUDENT), ("pull", rows.PULL)])
SLOT = np.dtype([*_BOOK, ("online", rows.SLOT), ("p_correct", "f8"), ("skill", "i8")])
"""Their fields are those of `StudentState` and `SkillState`. `skill`, like a question's `item`, is
a row of the bundle's vocabulary."""

QUESTION = np.dtype(
    [
        *_fields("i8", "asker skills counted correct resumes key item unseen"),
        *_fields("f8", "now at pause repeat trained predicted known"),
    ]
)
"""`now` is on the student's clock. `repeat` is 1 or -1 if they lately got this item right or
wrong, and `trained` is the logit of the trained models."""
PAIR = np.dtype(
    [
        *_fields("i8", "slot skill resumes"),
        *_fields("f8", "rest trained"),
        ("reading", "f8", len(rows.READING)),
        *_fields("i8", "attempts history solved met"),
        ("before", "f8"),
    ]
)
"""From `reading` on, the skill just after the question. `solved` and `met` count its latest
different items, and `before` is its `p_correct` after the previous answer."""
ATTEMPTS, HISTORY, SOLVED, MET, BEFORE = range(len(rows.READING), len(rows.READING) + 5)
"""Their places in a pair that is read from `reading` on."""


def packing(row: np.dtype[Any], first: str | None = None, last: str | None = None) -> Struct:
    """Packs a row from a run of its fields. A field that is not made of doubles counts as bytes."""
    names = list(row.names or ())
    chosen = names[names.index(first or names[0]) : names.index(last or names[-1]) + 1]
    codes = []
    for name in names:
        kind = row[name]
        code = "q" if kind == "i8" else f"{kind.itemsize}s"
        code = f"{kind.itemsize // 8}d" if kind.base == "f8" else code
        codes.append(code if name in chosen else f"{kind.itemsize}x")
    return Struct("=" + "".join(codes))


@compiled
def keep_books(asked: Buffer, paired: Buffer, of_askers: Buffer, of_slots: Buffer) -> None:
    """Count each question into its student's rows, and fill in what the models need of those."""
    questions, pairs = np.frombuffer(asked, QUESTION), np.frombuffer(paired, PAIR)
    askers, slots = np.frombuffer(of_askers, ASKER), np.frombuffer(of_slots, SLOT)
    last = 0
    for number in range(len(questions)):
        question = questions[number]
        first, last = last, last + question.skills
        for place in range(first, last):
            _keep_slot(slots[pairs[place].slot], question, pairs[place])
        asker = askers[question.asker]
        question.pause = question.now - asker.answered_at
        if question.counted:
            _count(asker, question)
            if question.key:
                dropped = _place_of(asker.items, question.key, asker.items_kept)
                _put_first(asker, question.key, min(dropped, RECENT_ITEMS - 1))


@compiled
def keep_chances(asked: Buffer, paired: Buffer, of_slots: Buffer) -> None:
    """Once the models have given the readings: carry each slot's `p_correct` along its answers."""
    questions, pairs = np.frombuffer(asked, QUESTION), np.frombuffer(paired, PAIR)
    slots, last = np.frombuffer(of_slots, SLOT), 0
    for number in range(len(questions)):
        first, last = last, last + questions[number].skills
        for place in range(first, last):
            pair, slot = pairs[place], slots[pairs[place].slot]
            pair.before = slot.p_correct
            if questions[number].counted:
                slot.p_correct = pair.reading[rows.P_CORRECT]


@arithmetic
def _keep_slot(slot: Row, question: Row, pair: Row) -> None:
    if question.resumes:
        slot.attempts = slot.history = slot.items_kept = 0
        slot.items.fill(0)
    pair.skill, pair.resumes = slot.skill, question.resumes
    pair.rest = question.now - slot.answered_at
    age = _place_of(slot.items, question.key, slot.items_kept)
    if question.key and age < slot.items_kept:
        question.repeat = 1 if slot.history >> age & 1 else -1
    if question.counted:
        _count(slot, question)
        _put_first(slot, question.key, min(slot.items_kept, SKILL_ITEMS - 1))
    pair.attempts, pair.history = slot.attempts, slot.history
    for age in range(min(slot.attempts, SKILL_ITEMS)):
        key = slot.items[age]
        pair.met += key != 0 and _place_of(slot.items, key, age) == age
        # A right answer whose item is not known counts as a different one.
        is_solved = slot.history >> age & 1
        for later in range(age if key and is_solved else 0):
            is_solved &= not (slot.items[later] == key and slot.history >> later & 1)
        pair.solved += is_solved


@arithmetic
def _count(book: Row, question: Row) -> None:
    book.answered_at, book.practised_at = question.now, question.at
    book.attempts, book.history = book.attempts + 1, remember(book.history, question.correct)


@arithmetic
def _place_of(keys: Row, key: int, among: int) -> int:
    """Where the key first is among that many, or else that number."""
    place = 0
    while place < among and keys[place] != key:
        place += 1
    return place


@arithmetic
def _put_first(book: Row, key: int, dropped: int) -> None:
    """The keys before place `dropped` move back by one."""
    for place in range(dropped, 0, -1):
        book.items[place] = book.items[place - 1]
    book.items[0], book.items_kept = key, max(book.items_kept, dropped + 1)
