from itertools import count

import pytest
import xlsxwriter


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a new file, exactly as given."""
    numbers = count(1)

    def write(content, name=None):
        path = tmp_path / (name or f"file-{next(numbers)}.csv")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def workbook(tmp_path):
    """Write each list of rows as a sheet."""

    def write(**sheets):
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
        return path

    return write
