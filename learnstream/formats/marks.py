"""Right or wrong, from a word or a score."""

from learnstream.formats.tables.numbers import TRUTHS
from learnstream.schemas.errors import InputError, option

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

# Exports hold scores such as 0.7999999999999999, and 32-bit ones are rougher still.
_ROUNDING = 1e-6


def passes(score: float, pass_mark: float | None) -> bool:
    """Whether a score counts as right. Partial credit is never guessed at."""
    if pass_mark is None:
        if min(abs(score), abs(score - 1)) > _ROUNDING:
            raise InputError(
                f"a score of {score:g} is neither right (1) nor wrong (0); for partial credit, "
                f"give {option('pass_mark')} with the lowest score that counts as right"
            )
        pass_mark = 1
    elif pass_mark < 1 < score - _ROUNDING:
        raise InputError(
            f"a score of {score:g} is above 1, so give {option('pass_mark')} in marks, "
            "not as a share"
        )
    return score >= pass_mark - _ROUNDING


def share_passes(share: float, pass_mark: float | None) -> bool:
    """The same for a share of the marks available."""
    if pass_mark is not None and pass_mark > 1:
        raise InputError(
            f"this score is a share of the marks, so {option('pass_mark')} must be at most 1"
        )
    return passes(min(max(share, 0), 1), pass_mark)
