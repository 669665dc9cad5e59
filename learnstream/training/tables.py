"""Rows of text, laid out for a terminal. The HTML report shows the same tables."""

from typing import NamedTuple

import rich.table
from rich.console import Console
from rich.text import Text

UNDEFINED = "-"


class Table(NamedTuple):
    """A titled table. The first column names the row; the others hold figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def text(self) -> str:
        columns = [rich.table.Column(_plain(name)) for name in self.header]
        laid_out = rich.table.Table(*columns, box=None, pad_edge=False)
        for row in self.rows:
            laid_out.add_row(*map(_plain, row))
        # Wide enough that no figure is ever cut or wrapped.
        console = Console(width=10_000, color_system=None, force_jupyter=False)
        with console.capture() as printed:
            console.print(laid_out)
        lines = [line.rstrip() for line in printed.get().splitlines()]
        return "\n".join(filter(None, [visible(self.title), *lines, self.note]))


def _plain(cell: str) -> Text:
    """As a `Text`, square brackets in a name are not read as markup."""
    return Text(visible(cell))


def visible(name: str) -> str:
    """A name with its control characters escaped: they would act on a terminal, or break an SVG."""
    return name if name.isprintable() else repr(name)[1:-1]


def figure(value: float | None, form: str = ".3f") -> str:
    return UNDEFINED if value is None else format(value, "z" + form)
