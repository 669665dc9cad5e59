"""The upgrade from 0.1.0 and 0.2.0: a rebuild under today's version of the same models."""

from learnstream.engine.description import Changed, Description, changed_courses
from learnstream.engine.engine import Engine
from learnstream.models.bundle import starter_bundle
from learnstream.models.bundle_files import bundle_id, content_id
from learnstream.schemas.errors import OperationError

_FORMER_STARTERS = ("f197e7f06eac", "c36a07850a13")


def upgraded(stored: Description, engine: Engine) -> Description:
    """A description by those releases, with today's ids for the starter and the engine's bundles.

    They knew a bundle by its content alone.
    """
    todays = {content_id(course.bundle): course.id for course in engine.courses.values()}
    todays |= dict.fromkeys(_FORMER_STARTERS, bundle_id(starter_bundle()))
    bundles = {name: todays.get(layout, layout) for name, layout in stored["bundles"].items()}
    return stored | {
        "bundles": bundles,
        "starter": todays.get(stored["starter"], stored["starter"]),
    }


def check_upgrade(stored: Description, engine: Engine) -> None:
    """Raise unless the engine is the one that served: those releases kept no bundles."""
    if differences := "; ".join(engine.differences(upgraded(stored, engine))):
        raise OperationError(
            f"other models or settings are active: {differences}. Upgrade with the active ones, or "
            "switch every student to these by running `learnstream rebuild` with the same options"
        )


def changed_by(engine: Engine, stored: Description | None) -> Changed:
    """The courses for which a switch to the engine is more than a rebuild, or an upgrade."""
    return changed_courses(upgraded(stored, engine), engine.describe()) if stored else Changed()
