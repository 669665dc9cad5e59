"""The upgrade from 0.1.0 and 0.2.0: a rebuild under today's version of the same models."""

from learnstream.engine.description import Description
from learnstream.engine.engine import Engine
from learnstream.models.bundle import starter_bundle
from learnstream.models.bundle_files import bundle_id, content_id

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


def changes_options(stored: Description | None, engine: Engine) -> bool:
    """Whether a switch to the engine is more than a rebuild of the same, or an upgrade."""
    return stored is not None and bool(engine.differences(upgraded(stored, engine)))
