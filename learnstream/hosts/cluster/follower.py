"""A thread that reads topics for as long as the gateway runs."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing

from learnstream.broker import Reader, Record
from learnstream.schemas.errors import OperationError

_RECORDS_AT_ONCE = 5000
_QUIET_SECONDS = 0.2

_log = logging.getLogger(__name__)


class Follower:
    """A reading thread that hands records to `take`. After a failure it calls `reopened`."""

    def __init__(
        self,
        open_reader: Callable[[], Reader],
        take: Callable[[list[Record]], object],
        reopened: Callable[[Reader], object],
    ) -> None:
        self.failure: str | None = None
        self._open_reader, self._take, self._reopened = open_reader, take, reopened
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, reader: Reader) -> None:
        """Begin with a reader that is already listening."""
        self._thread = threading.Thread(target=self._run, args=[reader], daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join(10 * _QUIET_SECONDS)

    def _run(self, reader: Reader | None) -> None:
        while not self._stopping.is_set():
            try:
                if reader is None:
                    reader = self._open_reader()
                    self._reopened(reader)
                self.failure = None
                with closing(reader):
                    self._follow(reader)
            except Exception as error:
                # Only our own messages are sure to quote no record.
                known = isinstance(error, OperationError)
                self.failure = str(error) if known else f"reading failed: {type(error).__name__}"
                _log.warning("%s", self.failure)
                reader = None
                self._stopping.wait(1)

    def _follow(self, reader: Reader) -> None:
        while not self._stopping.is_set():
            records: list[Record] = []
            while len(records) < _RECORDS_AT_ONCE and (
                record := reader.next(0 if records else _QUIET_SECONDS)
            ):
                records.append(record)
            if records and not self._stopping.is_set():
                self._take(records)
