"""Pre-test and survey answers as numbers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from learnstream.models.arrays import Floats, Ints, ints
from learnstream.models.posttest.encoding import Scale
from learnstream.models.posttest.parts import Composite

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
    """Turns a profile into a row of standard scores, NaN where missing."""

    columns: Sequence[Column]
    scale: Scale
    usually_known: float
    """How many columns a training student with a profile had, on average."""

    def update(self, profile: Floats, values: Mapping[str, float | str]) -> None:
        """Replace, in place, the columns that `values` names."""
        columns, scores = self.encode(values)
        profile[columns] = scores

    def encode(self, values: Mapping[str, float | str]) -> tuple[Ints, Floats]:
        """The columns that `values` names, and their scores."""
        numbers = {
            column: number_in(text, value)
            for name, value in folded(values)
            for column, text in self.by_name.get(name, ())
        }
        columns = ints(numbers)
        return columns, self.scale.standard(columns, np.fromiter(numbers.values(), float))

    @cached_property
    def by_name(self) -> dict[str, list[tuple[int, str | None]]]:
        """Each value's columns, with their texts."""
        by_name = defaultdict(list)
        for column, (name, text) in enumerate(self.columns):
            by_name[name].append((column, text))
        return dict(by_name)
