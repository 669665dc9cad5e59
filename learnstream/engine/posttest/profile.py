"""Pre-test and survey answers as numbers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from learnstream.engine.arrays import Floats, ints
from learnstream.engine.posttest.parts import Composite
from learnstream.engine.posttest.scale import Scale

Column = tuple[str, str | None]
"""A value's name, with the text that the column stands for, or None if it holds the number."""


def folded(values: Mapping[str, float | str]) -> list[tuple[str, float | str]]:
    """Names and texts without their case, which differs between sheets that people type."""
    return [
        (name.casefold(), value.casefold() if isinstance(value, str) else value)
        for name, value in values.items()
    ]


def number_in(text: str | None, value: float | str) -> float:
    """What a value puts into the column for `text`; NaN if it says nothing about it."""
    if text is not None:
        return float(value == text)
    return np.nan if isinstance(value, str) else value


@dataclass(frozen=True, eq=False)
class ProfileEncoder(Composite):
    """A profile is a row of standard scores, NaN where missing."""

    columns: Sequence[Column]
    scale: Scale
    usually_known: float
    """How many columns a training student with a profile had, on average."""

    def update(self, profile: Floats, values: Mapping[str, float | str]) -> None:
        """Replace, in place, the columns that `values` names."""
        numbers = {
            column: number_in(text, value)
            for name, value in folded(values)
            for column, text in self._by_name.get(name, ())
        }
        columns = ints(numbers)
        profile[columns] = self.scale.standard(columns, np.fromiter(numbers.values(), float))

    def read(self, profiles: Floats) -> tuple[Floats, Floats]:
        """The scores with the mean for what is missing, and how complete each is, from 0 to 1."""
        known = profiles == profiles
        completeness = np.minimum(known.sum(-1, np.float32, keepdims=True) / self.usually_known, 1)
        return np.where(known, profiles, 0), completeness

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[int, str | None]]]:
        by_name = defaultdict(list)
        for column, (name, text) in enumerate(self.columns):
            by_name[name].append((column, text))
        return dict(by_name)
