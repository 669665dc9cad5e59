"""A post-test's results, as training reads them."""

from datetime import datetime
from typing import NamedTuple


class PostTestResult(NamedTuple):
    """One student's test."""

    shares: tuple[float | None, ...]
    """For each item, the share of its marks that was won, from 0 to 1; None where missing."""
    total: float | None
    """The score in marks; None where an item is missing and the sheet gives no total."""
    taken_at: datetime | None = None


class PostTestSheet(NamedTuple):
    """A sheet that gives only totals has no items."""

    items: tuple[str, ...]
    maximum_marks: tuple[float, ...]
    results: dict[str, PostTestResult]
    """By student id."""
