"""A user's file as bytes or lines, gzipped or not, to be read as often as needed."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, cast

from learnstream.schemas.errors import InputError, option

LONGEST_LINE = 16 * 1024 * 1024

_GZIP = b"\x1f\x8b"
_BYTE_ORDER_MARK = re.compile("^\ufeff", re.MULTILINE)
_BLOCK = 64 * 1024
_LONGEST_TEXT = 256 * 1024 * 1024
_MOST_GROWTH, _FREE_GROWTH = 300, 32 * 1024 * 1024


def check_growth(name: str, packed: int, unpacked: int) -> None:
    """Refuse a file that unpacks to far more than any log does; those grow 5 to 100 times."""
    if unpacked > max(_FREE_GROWTH, packed * _MOST_GROWTH):
        raise InputError(
            f"{name}: it unpacks to over {_MOST_GROWTH} times its size; if it is sound, give it "
            "as plain text"
        )


class File:
    """A file to read. `book.xlsx#Marks` names a sheet of a workbook, and `-` is standard input."""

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
        """So many bytes from the start, or else all of a file that is not too large for that."""
        with self._open() as stream:
            if size < 0:
                while stream.read(_BLOCK):
                    self._check_growth(stream)
                stream.seek(0)
            return stream.read(size)

    def start(self) -> str:
        """The first of the text."""
        return next(self._blocks(), "")

    def text(self) -> str:
        """All the text, if there is not too much to hold."""
        size = 0
        for block in self._blocks():
            if (size := size + len(block)) > _LONGEST_TEXT:
                raise InputError(
                    f"{self.name}: JSON of over {_LONGEST_TEXT >> 20} MB must have one event or "
                    "statement on each line"
                )
        return "".join(self._blocks())

    def lines(self, tidy: Callable[[str], str] = str) -> Iterator[str]:
        """Each line, with its line feed. `tidy` is given several whole lines at a time."""
        return chain.from_iterable(map(io.StringIO, map(tidy, self._whole_lines())))

    def _whole_lines(self) -> Iterator[str]:
        begun: list[str] = []
        number = 1
        for block in self._blocks():
            whole, line_feed, rest = block.rpartition("\n")
            if line_feed:
                yield "".join([*begun, whole, line_feed])
                number, begun = number + block.count("\n"), []
            begun.append(rest)
            if len(begun) * _BLOCK > LONGEST_LINE:
                raise InputError(
                    f"{self.name}, line {number}: it is longer than {LONGEST_LINE >> 20} MB"
                )
        yield "".join(begun)

    def _blocks(self) -> Iterator[str]:
        """The text, with any kind of line end as a line feed and no byte-order mark."""
        with self._open() as stream:
            # Bad bytes are let through here so that the message can name their line.
            text = io.TextIOWrapper(stream, self._encoding, errors="surrogateescape")
            number = 1
            try:
                while block := text.read(_BLOCK):
                    self._check_growth(stream)
                    if not block.isascii():
                        block.encode()
                        block = _BYTE_ORDER_MARK.sub("", block)
                    number += block.count("\n")
                    yield block
            except UnicodeError as error:
                if isinstance(error, UnicodeEncodeError):
                    number += error.object.count("\n", 0, error.start)
                raise InputError(
                    f"{self.name}, line {number}: the text is not {self._encoding}; give its "
                    f"{option('encoding')}, such as cp1252 (Excel's CSV) or utf-16 (Excel's "
                    "Unicode text)"
                ) from None

    def _check_growth(self, stream: IO[bytes]) -> None:
        if isinstance(stream, gzip.GzipFile) and stream.fileobj:
            check_growth(self.name, cast(IO[bytes], stream.fileobj).tell(), stream.tell())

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
