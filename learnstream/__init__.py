"""Live student models: predictions and stop decisions for games and tutors.

    model = learnstream.train(frame)
    predictions = model.predict(other_students)
    print(learnstream.evaluate(other_students, model=model).text())

`learnstream.live()` runs the engine in this process, an event at a time, and
`learnstream.connect(url)` has the same methods on a gateway. Games and tutors on Kafka publish
and subscribe through `learnstream.client`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from learnstream.evaluation.api import evaluate
    from learnstream.in_process import live
    from learnstream.remote import connect
    from learnstream.schemas.errors import InputError, OperationError, StaleError
    from learnstream.training.api import Model, fit_bkt, load, train
    from learnstream.tutor_engine import RefusedError

__all__ = [
    "InputError",
    "Model",
    "OperationError",
    "RefusedError",
    "StaleError",
    "connect",
    "evaluate",
    "fit_bkt",
    "live",
    "load",
    "train",
]

# Imported on first use, so that a worker or `--help` loads nothing that it does not need.
_HOMES = {
    "InputError": "schemas.errors",
    "Model": "training.api",
    "OperationError": "schemas.errors",
    "RefusedError": "tutor_engine",
    "StaleError": "schemas.errors",
    "connect": "remote",
    "evaluate": "evaluation.api",
    "fit_bkt": "training.api",
    "live": "in_process",
    "load": "training.api",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
