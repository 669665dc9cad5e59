"""Marks as every table writes them, and whether they count as right."""

import re
from typing import NamedTuple

from learnstream.formats.summary import shown
from learnstream.formats.tables.cells import BLANKS, as_word
from learnstream.formats.tables.numbers import TRUTHS, Numbers
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.limits import MAX_MAGNITUDE

VERDICTS = {
    **TRUTHS,
    **dict.fromkeys(
        ("correct", "right", "yes", "y", "t", "pass", "passed", "\u2713", "\u2714"), True
    ),
    **dict.fromkeys(
        ("incorrect", "wrong", "no", "n", "f", "fail", "failed", "\u2717", "\u2718"), False
    ),
    "hint": False,
}
_NO_MARK = BLANKS | {"absent", "abs", "excused", "ex", "missing", "none", "?"}
_NO_MARK |= {
    "requires grading",
    "needs grading",
    "not yet graded",
    "not attempted",
    "not available",
}
_MARKS = "total|marks?|points?|pts|scores?|grade|punkte"
MAXIMUM = re.compile(
    rf"({_MARKS})*(max(imum)?\.?|possible|available|outof|fullmarks|worth)"
    rf"({_MARKS}|possible|available)*|total(marks|points)|(marks|points)total"
)
"""The `key` of a column or a row that may say what marks are out of."""
_FRACTION = re.compile(r"([^/]+?) ?/ ?([\d.,]+)")

# Exports hold scores such as 0.7999999999999999, and 32-bit ones are rougher still.
ROUNDING = 1e-6


class Mark(NamedTuple):
    """A cell's mark. Its form is `word`, `number`, `percent` or `fraction`."""

    form: str
    points: float
    out_of: float | None = None

    def is_right(self, pass_mark: float | None) -> bool:
        if self.form == "word":
            return bool(self.points)
        if self.out_of is None or (self.form == "percent" and (pass_mark or 0) > 1):
            return passes(self.points, pass_mark)
        return share_passes(self.points / self.out_of, pass_mark)


def is_missing(text: str) -> bool:
    """Whether a cell says that there is no mark or number."""
    return as_word(text.removeprefix("'")) in _NO_MARK


def read_mark(text: str, numbers: Numbers, out_of: str = "") -> Mark | None:
    """None where it is missing, or worth nothing. `out_of` is the cell that has its maximum."""
    # Moodle puts an apostrophe before a minus, lest a spreadsheet see a formula.
    form, bare = "number", text.removeprefix("'")
    if (word := as_word(bare)) in VERDICTS:
        return Mark("word", VERDICTS[word], 1)
    if fraction := _FRACTION.fullmatch(bare):
        form, bare, out_of = "fraction", fraction[1], fraction[2]
    elif bare.endswith("%"):
        form, bare, out_of = "percent", bare[:-1].rstrip(), "100"
    if is_missing(bare):
        return None
    if (points := numbers.number(bare)) is None or abs(points) > MAX_MAGNITUDE:
        raise InputError(f"{shown(text)} is neither a score nor a word such as true")
    most = read_maximum(out_of, numbers)
    return None if most == 0 else Mark(form, points, most)


def read_maximum(text: str, numbers: Numbers) -> float | None:
    """None where it is missing."""
    if is_missing(text):
        return None
    if (most := numbers.number(text)) is None or not 0 <= most <= MAX_MAGNITUDE:
        raise InputError(f"the maximum {shown(text)} is not a number of marks")
    return most


def passes(score: float, pass_mark: float | None) -> bool:
    """Whether a score counts as right. Partial credit is never guessed at."""
    if pass_mark is None:
        if min(abs(score), abs(score - 1)) > ROUNDING:
            raise InputError(
                f"a score of {score:g} is neither right (1) nor wrong (0); for partial credit, "
                f"give {option('pass_mark')} with the lowest score that counts as right"
            )
        pass_mark = 1
    elif pass_mark < 1 < score - ROUNDING:
        raise InputError(
            f"a score of {score:g} is above 1, so give {option('pass_mark')} in marks, "
            "not as a share"
        )
    return score >= pass_mark - ROUNDING


def share_passes(share: float, pass_mark: float | None) -> bool:
    """The same for a share of the marks available."""
    if pass_mark is not None and pass_mark > 1:
        raise InputError(
            f"this score is a share of the marks, so {option('pass_mark')} must be at most 1"
        )
    return passes(min(max(share, 0), 1), pass_mark)
