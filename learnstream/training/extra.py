"""The optional libraries of training, and what to say when they are not installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from learnstream.schemas.errors import OperationError

NO_TORCH = (
    "torch is not installed, so the neural networks were left out. They add a little accuracy "
    "on large logs: pip install 'learnstream[train]'"
)


def has_torch() -> bool:
    return find_spec("torch") is not None


@contextmanager
def train_extra() -> Iterator[None]:
    """Turn a missing library inside the block into a message that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = "pip install 'learnstream[train]'"
        if error.name != "torch":
            remedy = "pip install 'learnstream[fit]', or 'learnstream[train]' with the networks"
        raise OperationError(f"this needs {error.name}: {remedy}") from None
