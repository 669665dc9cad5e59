"""`--model` for the commands that look at one course."""

from learnstream.engine.bundle import Bundle
from learnstream.engine.bundle_files import load_bundle
from learnstream.schemas.errors import InputError
from learnstream.schemas.settings import EngineSettings


def one_bundle(settings: EngineSettings) -> Bundle | None:
    """None if no bundle is named."""
    if len(settings.model) > 1:
        raise InputError("give --model once: this looks at one course at a time")
    return load_bundle(settings.model[0]) if settings.model else None
