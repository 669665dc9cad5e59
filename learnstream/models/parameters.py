"""How fitted models become JSON and tensors, and back."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

ALWAYS_STORED = {"stored": "always"}
"""Metadata for a field whose default is part of released bundles' ids."""


class Stored(NamedTuple):
    """A model as a bundle holds it."""

    settings: dict[str, Any]
    tensors: dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Parameters:
    """Base of every fitted model. Array fields are stored as tensors, the others as JSON.

    A field that has its default is not stored, so a new one changes no bundle's id.
    """

    def stored(self) -> Stored:
        stored = Stored({}, {})
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray):
                stored.tensors[field.name] = np.array(value, order="C")
            elif value != field.default or field.metadata == ALWAYS_STORED:
                stored.settings[field.name] = value
        return stored

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        return cls(**stored.settings, **stored.tensors)
