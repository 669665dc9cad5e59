"""Tables whose cells have types: workbooks, Parquet, data frames and flat JSON."""

import io
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any

from learnstream.formats.files import File
from learnstream.formats.summary import listed, shown
from learnstream.formats.tables.cells import as_text
from learnstream.formats.tables.table import Cells, Table, find_header
from learnstream.formats.tables.workbook_size import check_workbook
from learnstream.schemas.errors import InputError

_ROWS_AT_ONCE = 32_768
_ROWS_SCANNED = 8 * _ROWS_AT_ONCE
_FRAME = "the data frame"


def workbook_table(file: File, expected: Collection[str]) -> Table:
    """The sheet that was named, or else the one whose header fits best."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        content = file.read()
        check_workbook(file, content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if file.sheet and file.sheet not in book.sheet_names:
            raise InputError(f"{file.name}: no such sheet; there are {listed(book.sheet_names)}")
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for name in ([file.sheet] if file.sheet else book.sheet_names)
        }
    except CalamineError as error:
        raise InputError(
            f"{file.name}: not a workbook ({error}); unpack it if it is a zip"
        ) from None
    found = {
        name: find_header(file.name, partial(_numbered, rows), _numbered(rows), expected)
        for name, rows in sheets.items()
    }
    best = max(found, key=lambda name: found[name][0])
    (known, _), table = found[best]
    rivals = [name for name, (fit, _) in found.items() if known and fit[0] == known]
    if len(rivals) > 1:
        raise table.error(
            f"the sheets {listed(rivals)} all fit; name one, as in {shown(f'{file.name}#{best}')}"
        )
    if len(sheets) > 1:
        table.name = f"{file.name}#{best}"
    return table


def parquet_table(file: File) -> Table:
    import polars as pl

    def rows() -> Iterator[Cells]:
        for start in range(0, height, _ROWS_SCANNED):
            try:
                yield from _polars_rows(scan.slice(start, _ROWS_SCANNED).collect())
            except faults as error:
                raise InputError(f"{damaged}: {error}") from None

    faults = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
    damaged = f"{file.name}: not a Parquet file that can be read"
    try:
        scan = pl.scan_parquet(file.read())
        columns, height = (
            scan.collect_schema().names(),
            scan.select(pl.len()).collect().item(),
        )
    except faults as error:
        raise InputError(f"{damaged}: {error}") from None
    return Table(file.name, [as_text(name) for name in columns], lambda: enumerate(rows(), 1))


def frame_table(frame: Any) -> Table:
    """A pandas or polars frame, which is only read."""
    if hasattr(frame, "itertuples"):
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        columns, rows = frame.columns, partial(_pandas_rows, frame)
    elif hasattr(frame, "lazy"):
        frame = frame.lazy().collect()
        columns, rows = frame.columns, partial(_polars_rows, frame)
    else:
        raise InputError(f"expected a path or a pandas or polars frame, not {type(frame).__name__}")
    return Table(_FRAME, [as_text(name) for name in columns], lambda: enumerate(rows(), 1))


def records_table(name: str, records: Callable[[], Iterable[tuple[int, Any]]]) -> Table:
    """JSON objects as rows, with a column for every key that any of them has."""

    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, record in records():
            if not isinstance(record, dict):
                raise InputError(f"{name}, row {number}: expected a JSON object")
            yield number, record

    def grid() -> Iterator[tuple[int, Cells]]:
        return (
            (number, [as_text(row.get(label)) for label in labels]) for number, row in objects()
        )

    labels = list({label: None for _, record in objects() for label in record})
    return Table(name, [as_text(label) for label in labels], grid)


def _numbered(rows: Iterable[Iterable[object]]) -> Iterator[tuple[int, Cells]]:
    return ((number, [as_text(cell) for cell in row]) for number, row in enumerate(rows, 1))


def _pandas_rows(frame: Any) -> Iterator[Cells]:
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        part = frame.iloc[start : start + _ROWS_AT_ONCE]
        part = part.astype(object).where(part.notna(), None)
        yield from _as_rows(column.tolist() for _, column in part.items())


def _polars_rows(frame: Any) -> Iterator[Cells]:
    import polars as pl

    # As text, a 32-bit 0.7 stays 0.7 and does not fall below a pass mark.
    exact = pl.col(pl.Float32).cast(pl.String).cast(pl.Float64)
    for part in frame.with_columns(exact).iter_slices(_ROWS_AT_ONCE):
        yield from _as_rows(column.to_list() for column in part)


def _as_rows(columns: Iterable[list[Any]]) -> Iterator[Cells]:
    return map(list, zip(*map(_as_texts, columns), strict=True))


def _as_texts(column: list[Any]) -> Iterable[str]:
    """Where cells repeat and are of one plain type, each distinct one is converted once."""
    if set(map(type, column)) - {type(None)} not in ({str}, {int}, {bool}):
        return map(as_text, column)
    texts = {cell: as_text(cell) for cell in set(column)}
    return map(texts.__getitem__, column)
