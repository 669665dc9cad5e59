"""Searching and sorting names as a teacher expects."""

import re
import unicodedata

_ACCENTS = re.compile("[\u0300-\u036f]")
_DIGITS = re.compile("([0-9]+)")
# Unicode does not take these letters apart into a plain one and an accent.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"}  # noqa: RUF001
)


def folded(text: str) -> str:
    """The text without its case and accents.

    >>> folded("José Sørensen")
    'jose sorensen'
    """
    if text.isascii():
        return text.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_PLAIN)


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts s2 before s10, and Émile among the Es."""
    parts = _DIGITS.split(folded(name))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
