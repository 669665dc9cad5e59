"""Taking in a broker's replies, in place of the stream reader of an aiokafka connection.

That reader pauses the socket at every 128 KB, and copies what it holds several times over. For a
large fetch that costs more than all the rest. This uses private parts of aiokafka, which is pinned.
"""

import asyncio
import struct
from typing import Any

_LENGTH = struct.Struct(">I")
_SMALLEST_BUFFER, _LARGEST_KEPT = 16 * 1024, 4 * 1024 * 1024


class Replies(asyncio.BufferedProtocol):
    """Receives into one buffer, and hands each whole reply to the connection."""

    def __init__(self, connection: Any) -> None:
        """Takes over a connection that is open and awaits no reply."""
        transport = connection._writer.transport
        self._handle, self._former = connection._handle_frame, transport.get_protocol()
        self._buffer, self._filled = memoryview(bytearray(_SMALLEST_BUFFER)), 0
        transport.set_protocol(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        held, needed = self._buffer[: self._filled + nbytes], 0
        while len(held) >= _LENGTH.size:
            needed = _LENGTH.size + _LENGTH.unpack_from(held)[0]
            if needed > len(held):
                break
            self._handle(bytes(held[_LENGTH.size : needed]))
            held, needed = held[needed:], 0
        if needed > len(self._buffer) or (not held and len(self._buffer) > _LARGEST_KEPT):
            self._buffer = memoryview(bytearray(max(needed, _SMALLEST_BUFFER)))
        elif len(held) == self._filled + nbytes:
            self._filled = len(held)
            return
        self._buffer[: len(held)], self._filled = held, len(held)

    def connection_lost(self, exc: Exception | None) -> None:
        # Through its own reader, aiokafka learns of it and fails the requests that wait.
        self._former.connection_lost(exc)
