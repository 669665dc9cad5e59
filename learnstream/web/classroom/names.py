"""Searching and sorting names as a teacher expects."""

import re
import unicodedata

_ACCENTS = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"\w+")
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


def is_found(search: str, text: str) -> bool:
    """Whether the text holds every word of the search, whatever their order and punctuation.

    >>> is_found("obrien", "Liam O'Brien"), is_found("Wilson, Emma", "Emma Wilson")
    (True, True)
    """
    search, text = folded(search), folded(text)
    joined = " ".join("".join(_WORD.findall(part)) for part in text.split())
    return all(word in joined or word in text for word in _WORD.findall(search) or search.split())


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts s2 before s10, and Émile among the Es."""
    parts = _DIGITS.split(folded(name))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
