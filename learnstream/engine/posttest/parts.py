"""Storing a model that is made of other models."""

from dataclasses import dataclass
from typing import Self, get_args, get_type_hints

from learnstream.engine.parameters import Parameters, Stored


@dataclass(frozen=True, eq=False)
class Composite(Parameters):
    """A field that is itself `Parameters` is stored under the field's name."""

    def stored(self) -> Stored:
        stored = super().stored()
        for name, part in list(stored.settings.items()):
            if isinstance(part, Parameters):
                stored.settings[name], tensors = part.stored()
                stored.tensors.update({f"{name}/{key}": value for key, value in tensors.items()})
        return stored

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        settings, tensors = dict(stored.settings), dict(stored.tensors)
        for name, hint in get_type_hints(cls).items():
            if settings.get(name) is not None and (kind := _part_type(hint)):
                keys = [key for key in tensors if key.startswith(f"{name}/")]
                own = {key.removeprefix(f"{name}/"): tensors.pop(key) for key in keys}
                settings[name] = kind.from_stored(Stored(settings[name], own))
        return cls(**settings, **tensors)


def _part_type(hint: object) -> type[Parameters] | None:
    kinds = (kind for kind in (hint, *get_args(hint)) if isinstance(kind, type))
    return next((kind for kind in kinds if issubclass(kind, Parameters)), None)
