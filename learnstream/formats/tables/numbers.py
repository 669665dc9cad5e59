"""Numbers as people write them: 0,5 and 1,234.5 and 80%."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property

from learnstream.formats.summary import shown
from learnstream.formats.tables.cells import BLANKS
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.limits import MAX_MAGNITUDE

TRUTHS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), True),
    **dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar"), False),
}
"""As spreadsheets in several languages save them."""


def _spelling(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping} '\u2019]\d{{3}})+)"
    return re.compile(rf"[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?", re.ASCII)


_SPELLINGS = {"point": _spelling(".", ","), "comma": _spelling(",", ".")}
_AS_PYTHON = {
    "point": str.maketrans("", "", ", '\u2019"),
    "comma": str.maketrans(",", ".", ". '\u2019"),
}


class Numbers:
    """Reads one table's numbers. `cells` gives them all, and is called only to settle 1,234."""

    def __init__(self, cells: Callable[[], Iterable[str]], decimal: str | None = None) -> None:
        self._cells, self._decimal = cells, decimal

    def number(self, text: str) -> float | None:
        """None for text that is no number."""
        if text.isdecimal():
            return float(text)
        if text.endswith("%"):
            percent = self.number(text[:-1].rstrip()) if text.count("%") == 1 else None
            return None if percent is None else percent / 100
        if not text.isascii():
            text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
        readings = _readings(text)
        if len(set(readings.values())) < 2:
            return next(iter(readings.values()), None)
        mark = self._decimal or self._mark_in_use or ("point" if "." in text else None)
        if mark is None:
            raise InputError(
                f"{shown(text)} may be {readings['point']:g} or {readings['comma']:g}; "
                f"give {option('decimal', 'point')} or {option('decimal', 'comma')}"
            )
        return readings[mark]

    def value(self, text: str) -> float | str | None:
        """A cell of `values`: a number, text, or None where it is missing."""
        number = self.number(text)
        if number is not None:
            # Only an id has so many digits.
            return text if number > MAX_MAGNITUDE and text.isdecimal() else number
        word = text.casefold()
        if word.lstrip("+-") in ("inf", "infinity"):
            raise InputError(f"{shown(text)} is not a finite number")
        if word in TRUTHS:
            return float(TRUTHS[word])
        return None if word in BLANKS else text

    @cached_property
    def _mark_in_use(self) -> str | None:
        for text in self._cells():
            if not text.isdecimal() and len(readings := _readings(text)) == 1:
                return next(iter(readings))
        return None


def _readings(text: str) -> dict[str, float]:
    return {
        mark: float(text.translate(_AS_PYTHON[mark]))
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(text)
    }
