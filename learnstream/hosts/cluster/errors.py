"""The one failure that a worker waits out."""

from learnstream.schemas.errors import OperationError


class UnavailableError(OperationError):
    """A server is down, starting or full. The same call may work later."""
