"""A user's file as bytes or lines, gzipped or not, to be read as often as needed."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from learnstream.schemas.errors import InputError

_GZIP = b"\x1f\x8b"
_BYTE_ORDER_MARK = "\ufeff"


class File:
    """`book.xlsx#Marks` names one sheet of a workbook, and `-` is standard input."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.name, self.sheet, self._encoding = str(path), "", encoding
        if not path.exists() and "#" in path.name:
            name, _, self.sheet = path.name.rpartition("#")
            path = path.parent / name
        self._path = path
        # A pipe can be read only once, so its bytes are kept.
        self._piped: bytes | None = None
        try:
            if self.name == "-":
                self._piped = sys.stdin.buffer.read()
            elif not path.is_file():
                self._piped = path.read_bytes()
        except OSError as error:
            raise InputError(f"{self.name}: {error.strerror}") from None

    def read(self, size: int = -1) -> bytes:
        with self._open() as stream:
            return stream.read(size)

    def lines(self) -> Iterator[str]:
        """Each line, with any kind of line end as a line feed and no byte-order mark."""
        with self._open() as stream:
            # Bad bytes are let through here so that the message can name their line.
            text = io.TextIOWrapper(stream, self._encoding, errors="surrogateescape")
            number = 0
            try:
                for line in text:
                    if not line.isascii():
                        line = line.encode().decode().removeprefix(_BYTE_ORDER_MARK)
                    number += 1
                    yield line
            except UnicodeError:
                raise InputError(
                    f"{self.name}, line {number + 1}: the text is not {self._encoding}; give its "
                    "--encoding, such as cp1252 (Excel's CSV) or utf-16 (Excel's Unicode text)"
                ) from None

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        try:
            with self._path.open("rb") if self._piped is None else io.BytesIO(self._piped) as raw:
                zipped = raw.read(len(_GZIP)) == _GZIP
                raw.seek(0)
                yield cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if zipped else raw
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{self.name}: the gzip file is damaged: {error}") from None
        except OSError as error:
            raise InputError(f"{self.name}: {error.strerror}") from None
