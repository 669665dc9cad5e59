"""Cells that hold several skills. What one cell leaves open, the rest of its column settles."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property

from learnstream.formats.summary import shown
from learnstream.formats.tables.cells import SKILL_SEPARATOR
from learnstream.schemas.errors import InputError, option

# As Python, SQL dumps and a failed lookup write nothing. `NA` may well be a skill.
_NO_SKILL = ("", "nan", "\\N", "#N/A")
_QUOTED = r"'[^'\\]*'|" + r'"[^"\\]*"'
_QUOTED_LIST = re.compile(rf"\[\]|[\[({{]({_QUOTED})((, ?| )({_QUOTED}))*,?[\])}}]")
_NUMBER_LIST = re.compile(r"[\[{] *(\d+((, *| +)\d+)*)? *[\]}]|\(\d+(,|(, ?\d+)+)\)")
# It may as well be an interval, or a point.
_PAIR = re.compile(r"\[\d+,\d+\]|\(\d+, ?\d+\)")
_BRACKET = re.compile(r"[()\[\]{}]")
_USUAL_SEPARATORS = ";|,_ "


def split_skills(text: str) -> list[str]:
    """Skills joined by ~~, or a list, tuple or set of quoted names as pandas saves one."""
    parts = text.split(SKILL_SEPARATOR)
    if text.startswith(("[", "(", "{")) and _QUOTED_LIST.fullmatch(text):
        parts = [name[1:-1] for name in re.findall(_QUOTED, text)]
    return [skill for part in parts if (skill := part.strip()) not in _NO_SKILL]


class SkillLists:
    """Reads one column. `cells` gives all of it, and is called only where a cell may be a list."""

    def __init__(self, cells: Callable[[], Iterable[str]], separator: str | None) -> None:
        self._cells, self._separator = cells, separator

    def read(self, text: str) -> list[str]:
        if _NUMBER_LIST.fullmatch(text) and (not _PAIR.fullmatch(text) or self._only_lists):
            return re.findall(r"\d+", text)
        if self._separator is None:
            self._check_is_no_list(text)
        elif not _QUOTED_LIST.fullmatch(text):
            text = text.replace(self._separator, SKILL_SEPARATOR)
        return split_skills(text)

    def _check_is_no_list(self, text: str) -> None:
        if SKILL_SEPARATOR in text or _BRACKET.search(text):
            return
        for mark in _USUAL_SEPARATORS:
            parts = [part.strip() for part in text.strip(mark).split(mark)]
            if len(parts) > 1 and all(parts) and self._is_list(text, mark, parts):
                raise InputError(
                    f"{shown(text)} may be several skills; give "
                    f"{option('skill_separator', mark)} if it is, or "
                    f"{option('skill_separator', SKILL_SEPARATOR)} if it is one name"
                )

    def _is_list(self, text: str, mark: str, parts: list[str]) -> bool:
        if all(map(str.isdecimal, parts)):
            # 3_1 may be a unit and its lesson.
            return mark != "_" or not self._texts.isdisjoint(parts)
        if mark in ";|":
            return f"{mark} " not in text or not self._texts.isdisjoint(parts)
        if mark != ",":
            return False
        return self._texts.issuperset(parts) or (
            ", " not in text and any(self._comma_parts[part] > 1 for part in parts)
        )

    @cached_property
    def _texts(self) -> frozenset[str]:
        return frozenset(self._cells()).difference(_NO_SKILL)

    @cached_property
    def _comma_parts(self) -> Counter[str]:
        return Counter(part for text in self._texts for part in text.split(","))

    @cached_property
    def _only_lists(self) -> bool:
        return all(map(_NUMBER_LIST.fullmatch, self._texts))
