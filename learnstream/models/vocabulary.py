"""Names that a model was fitted on."""

from collections.abc import Iterable
from functools import lru_cache
from struct import unpack
from zlib import crc32

UNKNOWN = 0


class Vocabulary:
    """Numbers names from 1. Row `UNKNOWN` of every table stands for all other names."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = tuple(dict.fromkeys(names))
        self._rows: dict[str | None, int] = {name: row for row, name in enumerate(self.names, 1)}
        self.has_all = frozenset(self.names).issuperset

    def row(self, name: str | None) -> int:
        return self._rows.get(name, UNKNOWN)

    @property
    def rows(self) -> int:
        """How many rows a table over this vocabulary has."""
        return len(self.names) + 1

    def __contains__(self, name: object) -> bool:
        return name in self._rows


ITEM_KEY_BYTES = 4


@lru_cache(4096)
def item_key(item: str | None) -> int:
    """A 32-bit stand-in for an item's name; 0 only for an answer that names no item."""
    return (crc32(item.encode()) or 1) if item else 0


def item_keys(packed: bytes) -> tuple[int, ...]:
    """The keys in a state's `items`."""
    return unpack(f"<{len(packed) // ITEM_KEY_BYTES}I", packed)
