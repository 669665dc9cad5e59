"""The registry of producers whose tables are recognised. A new one is a file and a line here."""

from collections.abc import Mapping
from typing import Protocol

from learnstream.formats.layouts import (
    assistments,
    blackboard,
    brightspace,
    datashop,
    grade_sheet,
    native,
    open_game_data,
    pykt,
    sequence_lines,
)
from learnstream.formats.layouts.layout import Layout
from learnstream.formats.summary import Summary
from learnstream.formats.tables.table import Table
from learnstream.schemas.reading import ReadSettings


class Producer(Protocol):
    """What a producer's module has."""

    @property
    def HEADINGS(self) -> tuple[str, ...]:
        """Names by which its header is found below a title."""

    def fits(self, layout: Layout) -> bool:
        """Whether the table is this producer's."""

    def lay_out(self, layout: Layout) -> None:
        """Say where the table keeps each field."""


PRODUCERS: tuple[Producer, ...] = (
    datashop,
    assistments,
    blackboard,
    brightspace,
    open_game_data,
    pykt,
    sequence_lines,
    grade_sheet,
    native,
)
HEADINGS = tuple(name for producer in PRODUCERS for name in producer.HEADINGS)


def lay_out(
    table: Table, mapping: Mapping[str, str], settings: ReadSettings, summary: Summary
) -> Layout:
    """The layout of the first producer that the table fits."""
    layout = Layout(table, mapping, settings, summary)
    next(producer for producer in PRODUCERS if producer.fits(layout)).lay_out(layout)
    return layout
