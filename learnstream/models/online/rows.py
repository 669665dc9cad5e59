"""Row types: the numpy records that the kernels read and write.

An *ease* or an *ability* is a Gaussian belief in logits: a mean, with a `variance` beside it.
A *surprise* is an answer's outcome less an average student's chance. A *pair* is one skill of one
question. Times are seconds, and NaN where unknown.
"""

from struct import Struct
from typing import Any, NamedTuple

import numpy as np

from learnstream.models.arrays import Buffer, Rows
from learnstream.models.compiled import formula
from learnstream.models.online.features import WIDTH
from learnstream.models.online.trust import COURSE_DOUBTS, RATES

MOST_VARIETY = 4
"""How many of a skill's different items are counted."""
SEEN_BITS = 2048
SKILL_ITEMS = 16
"""How many of the latest items are kept for each of a student's skills."""


def row_type(*fields: tuple[Any, ...]) -> np.dtype[Any]:
    """Each field is (names, type) or (names, type, shape), with spaces between the names."""
    return np.dtype([(name, *kind) for names, *kind in fields for name in names.split()])


# Stored in students' states.

STUDENT = row_type(
    ("ability variance", "f4"),
    ("last_few lately", "f4"),  # running means of the surprise, a quick one and a slow one
    ("answers streak", "f4"),
)
STUDENT_SKILL = row_type(
    ("unmastered", "f8"),  # BKT's 1 - P(mastered)
    ("ability variance", "f4"),
    ("last_few last", "f4"),  # a running mean of the surprise, and the latest one
    ("credit blame", "f4"),  # decaying sums of the good surprises, and of the bad
    ("answers place", "f4"),  # `place` is the student's `answers` after the skill's latest answer
    ("span lost", "f4"),  # the time scale of its fading, and what has faded and is not regained
    ("streak", "f4"),
    ("ease_influence mix_influence influences renewed_at", "f4"),  # see `influence.py`
    ("difficulty", "f4"),  # see `memory.py`
)
INFLUENCE = row_type(
    ("doubts", "f4", len(RATES)),  # see `trust.py`
    ("last_ease", "f4"),  # of the item that they answered last
    ("answers renewed_at", "f4"),  # their answers since the renewal, and the course's at it
    ("weights", "f4", WIDTH),  # their total gradient on the weights
    ("seen", "u1", SEEN_BITS // 8),  # a bit for each item that has learnt from them
)

# Stored in parameter records, and in bundles that hold what was learnt.

WEIGHTS = row_type(
    ("answers", "f8"),
    ("mean", "f8", WIDTH),
    ("covariance", "f8", (WIDTH, WIDTH)),
    ("doubts", "f8", COURSE_DOUBTS),
)
ITEM = row_type(
    ("ease variance answers key", "f8"),
    ("listed prior guess", "f8"),  # from the course's table of items; see `retagging.py`
)
BARE = -1.0
"""The `listed` of an item that has no skills, and has learnt from answers that name none."""
SKILL = row_type(
    ("ease variance answers key", "f8"),
    ("listed", "f8"),  # how many items the course's table gives it
    ("item_ease guess", "f8"),  # of a typical item
    ("item_keys", "f8", MOST_VARIETY),
)

# Sent to the learner as evidence. A `_share` is how much of the answer that belief may learn from.

ANSWER_EVIDENCE = row_type(
    ("correct skills trained variance weights_share item_share", "f4"),
    ("doubts", "f4", len(RATES)),  # the student's, before this answer
    ("heedless", "f4"),  # its likelihood ratio for "items make no difference"
    ("features", "f4", WIDTH),
)
PAIR_EVIDENCE = row_type(("ease_share mix_share", "f4"))

# Never stored: the rows of one batch.

_COUNTS = ("answered_at practised_at", "f8"), ("attempts history", "i8")
STUDENT_ROW = row_type(*_COUNTS, ("online", STUDENT), ("influence", INFLUENCE))
SKILL_ROW = row_type(
    *_COUNTS,
    ("items_kept", "i8"),
    ("items", "<u4", SKILL_ITEMS),
    ("online", STUDENT_SKILL),
    ("p_correct", "f8"),
    ("skill", "i8"),
)
"""An open `StudentState`, and an open `SkillState`. `skill` is a row of the bundle's vocabulary."""

QUESTION = row_type(
    ("student_row skills counted correct resumes", "i8"),
    ("key item unseen", "i8"),  # the item's key, its row of the vocabulary, and whether it is new
    ("now at pause", "f8"),  # on the student's clock, as Unix time, and since their last answer
    ("repeat", "f8"),  # 1 or -1 if they lately got this item right or wrong
    ("tested share shift", "f8"),  # of a test's item: the marks won, and what its logit gains
    ("trained predicted known", "f8"),  # `trained` is the trained models' logit
)
P_CORRECT, FORECAST, P_MASTERY, KNOWN, VARIETY, SPAN, GUESS = range(7)
"""The columns of a *reading*: a student on a typical item of a skill. `VARIETY` is how many items
the skill is known to have."""
PAIR = row_type(
    ("skill_row skill resumes", "i8"),
    ("rest trained", "f8"),
    ("reading", "f8", GUESS + 1),  # from here on, the skill just after the question
    ("attempts history", "i8"),
    ("solved met", "i8"),  # how many different items were lately right, and lately asked
    ("before", "f8"),  # `p_correct` after the previous answer
)
ATTEMPTS, HISTORY, SOLVED, MET, BEFORE = range(GUESS + 1, GUESS + 6)
"""Their places in a pair that is unpacked from `reading` on."""
SNAPSHOT = row_type(
    ("skill", STUDENT_SKILL),
    ("shared_skill", SKILL),
    ("weights", "f8", WIDTH),
    ("student", STUDENT),
)
"""All that a pair's reading depends on, as it was just after its question."""

BatchBuffers = tuple[Buffer, Buffer, Buffer, Buffer]
"""`BatchRows` as bytes, in a plain tuple, which is the cheapest thing to hand to a kernel."""


class BatchRows(NamedTuple):
    """A batch's `QUESTION` and `PAIR` rows, and the `STUDENT_ROW` and `SKILL_ROW` they point to."""

    questions: Rows
    pairs: Rows
    students: Rows
    skills: Rows


@formula
def open_batch(buffers: BatchBuffers) -> BatchRows:
    questions, pairs, students, skills = buffers
    return BatchRows(
        np.frombuffer(questions, QUESTION),
        np.frombuffer(pairs, PAIR),
        np.frombuffer(students, STUDENT_ROW),
        np.frombuffer(skills, SKILL_ROW),
    )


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
