"""The failures that a worker waits out."""

from learnstream.schemas.errors import OperationError


class UnavailableError(OperationError):
    """A server is down, starting or full. The same call may work later."""


class ReplacedError(UnavailableError):
    """What a head named was deleted after the head was read. Reading both again will work."""
