"""Rows of text, laid out for a terminal. The HTML report shows the same tables."""

from typing import NamedTuple

from rich.cells import cell_len

UNDEFINED = "-"


class Table(NamedTuple):
    """The first column names the row; the others hold figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def text(self) -> str:
        lines = [[visible(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        laid_out = [
            "  ".join(
                cell + " " * (width - cell_len(cell))
                for cell, width in zip(row, widths, strict=True)
            ).rstrip()
            for row in lines
        ]
        return "\n".join(filter(None, [visible(self.title), *laid_out, self.note]))


def visible(name: str) -> str:
    """Control characters would act on a terminal, and cannot stand in an SVG."""
    return name if name.isprintable() else repr(name)[1:-1]


def figure(value: float | None, form: str = ".3f") -> str:
    return UNDEFINED if value is None else format(value, "z" + form)
