"""The rows that the online model's kernels read and write, as numpy records.

Each *ease* or *ability* is a Gaussian belief in logits: a mean, and a `variance` beside it.
A *pair* is one skill of one question, and a *slot* one skill of one student.
`STUDENT`, `SLOT` and `PULL` are stored in states, and `WEIGHTS`, `ITEM` and `SKILL` in parameter
records, so a change to one of them is a new `LAYOUT`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LAYOUT = 1

Rows = NDArray[Any]
Row = Any
"""One element of `Rows`, whose fields a kernel reads as attributes."""
Buffer = Any
"""Rows as plain bytes, which cost a single event far less than numpy's arrays do."""

FEATURES = (
    "constant",
    "trained_logit",
    "trained_logit_on_unseen",
    "new_item",
    "item_ease",
    "ease_squared",
    "several_skills",
    "skill_left_aside",
    "no_skill",
    "ease_by_ability",
    "student_ability",
    "student_last_few",
    "student_lately",
    "student_answers",
    "student_streak",
    "skill_ability",
    "skill_last_few",
    "skill_just_answered",
    "skill_streak",
    "skill_credit",
    "skill_blame",
    "skill_practice",
    "skill_unpractised",
    "item_was_right",
    "item_was_wrong",
    "fading_in_an_hour",
    "fading_over_days",
    "fading_of_strength",
    "fading_not_regained",
)
"""Those from `new_item` to `skill_left_aside` stay together: see `fold.item_part`."""
WIDTH = len(FEATURES)
(
    CONSTANT,
    TRAINED,
    TRAINED_UNSEEN,
    NEW_ITEM,
    ITEM_EASE,
    EASE_SQUARED,
    SEVERAL_SKILLS,
    LEFT_ASIDE,
    NO_SKILL,
    EASE_BY_ABILITY,
    ABILITY,
    LAST_FEW,
    LATELY,
    ANSWERS,
    STREAK,
    SKILL_ABILITY,
    SKILL_LAST_FEW,
    JUST_ANSWERED,
    SKILL_STREAK,
    CREDIT,
    BLAME,
    PRACTICE,
    UNPRACTISED,
    WAS_RIGHT,
    WAS_WRONG,
    FADING_SOON,
    FADING,
    FADING_STRENGTH,
    NOT_REGAINED,
) = range(WIDTH)

MOST_VARIETY = 4
"""How many of a skill's different items are counted."""
UNDOABLE = 32
"""How many of a student's pulls on items can be taken back."""
SEEN_BITS = 2048


def _record(kind: str, names: str, **arrays: tuple[str, int | tuple[int, int]]) -> np.dtype[Any]:
    fields: list[tuple[Any, ...]] = [(name, kind) for name in names.split()]
    return np.dtype(fields + [(name, *array) for name, array in arrays.items()])


STUDENT = _record("f4", "ability variance last_few lately answers streak")
SLOT = np.dtype(
    [
        ("unmastered", "f8"),
        *_record(
            "f4", "ability variance last_few last credit blame answers place lasts lost"
        ).descr,
        *_record("f4", "streak ease_pull mix_pull pulls renewed_at").descr,
    ]
)
"""One student's skill. `lasts` is the time scale of its fading, in seconds."""
PULL = _record(
    "f4",
    "doubt run answers renewed_at",
    weights=("f4", WIDTH),
    gradients=("f4", UNDOABLE),
    keys=("u4", UNDOABLE),
    seen=("u1", SEEN_BITS // 8),
)
"""What one student has done to the shared parameters; see `pull.py`."""

WEIGHTS = _record("f8", "answers", mean=("f8", WIDTH), covariance=("f8", (WIDTH, WIDTH)))
ITEM = _record("f8", "ease variance answers key listed prior guess")
"""`prior` and `guess` come from the course's table, for an item that is `listed` there."""
SKILL = _record(
    "f8", "ease variance answers key listed item_ease guess", item_keys=("f8", MOST_VARIETY)
)
"""`item_ease` and `guess` are those of a typical item. `listed` counts its items in the table."""

STANDING = np.dtype(
    [("slot", SLOT), ("skill", SKILL), ("weights", "f8", WIDTH), ("student", STUDENT)]
)
"""All that a pair's chances depend on, as it stood just after its question."""
READING = (
    "p_correct",
    "forecast",
    "p_mastery",
    "known",
    "variety",
    "fading_rate",
    "lasts",
    "guess",
)
"""The columns given for each pair. `variety` is how many items its skill is known to have, and
`fading_rate` the logits lost for each unit of `student.fading`."""
P_CORRECT, FORECAST, P_MASTERY, KNOWN, VARIETY, FADING_RATE, LASTS, GUESS = range(len(READING))

ANSWER_EVIDENCE = _record(
    "f4", "correct skills trained variance weights_pull item_pull withdraws", features=("f4", WIDTH)
)
PAIR_EVIDENCE = _record("f4", "ease_pull mix_pull")
UNDONE = np.dtype([("key", "u4"), ("gradient", "f4"), ("row", "u4")])

TUNING = _record(
    "f8",
    "alone student_variance student_drift slot_variance slot_drift item_variance item_drift "
    "seen_variance skill_variance skill_drift weight_drift last_few lately skill_last_few "
    "own_spread caution passing hidden_fading kept_fading weights_reach skill_reach "
    "half_credit kept_credit half_practice half_aside "
    "prior learn guess slip",
    mean=("f8", WIDTH),
    variance=("f8", WIDTH),
    floor=("f8", WIDTH),
    ceiling=("f8", WIDTH),
)
