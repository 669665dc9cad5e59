"""Telling the user that the libraries for training are not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from learnstream.schemas.errors import OperationError


@contextmanager
def train_extra() -> Iterator[None]:
    """Turn a missing library inside the block into a message that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise OperationError(
            f"this needs {error.name}, which comes with the train extra: "
            "pip install 'learnstream[train]'"
        ) from None
