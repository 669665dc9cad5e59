"""From one course's events to its bundle."""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from learnstream.engine.bundle import Bundle
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Event, dump_event
from learnstream.schemas.posttest import PostTestSheet
from learnstream.schemas.training import TrainSettings
from learnstream.training.answer_log import AnswerLog
from learnstream.training.extra import train_extra
from learnstream.training.progress import Progress
from learnstream.training.report import Report
from learnstream.training.skills.registry import FITTERS, NEED_SKILLS

_POSTTEST = "posttest"
_COURSES_NAMED = 10


class Trained(NamedTuple):
    """A bundle, and what training has to say about it."""

    bundle: Bundle
    report: Report


def train(
    events: Iterable[Event],
    *,
    posttest: PostTestSheet | None = None,
    settings: TrainSettings | None = None,
    course: str | None = None,
    progress: Progress | None = None,
) -> Trained:
    """Fit every model that the events allow. Where they have several courses, name one."""
    settings, progress = settings or TrainSettings(), progress or (lambda _stage, _done: None)
    wanted = _wanted(settings.only, has_posttest=posttest is not None)
    own, repeats, conflicts = each_once(of_one_course(list(events), course))
    log = AnswerLog.read(own)
    names = _possible(wanted, log, named=settings.only is not None)
    if not names and posttest is None:
        raise InputError(
            "the logs have no first attempt at a question, and no --posttest was given: "
            "there is nothing to fit"
        )

    bundle, skills_report, model, posttest_report = Bundle(), None, None, None
    with train_extra():
        # First, so that a sheet that cannot be used is refused before the longer work.
        if posttest is not None:
            from learnstream.training.posttest.fit import fit_posttest

            show = partial(progress, "Post-test model")
            model, posttest_report = fit_posttest(own, posttest, settings, settings.seed, show)
        if names:
            from learnstream.training.skill_models import fit_skill_models

            show = partial(progress, "Skill models")
            show(0.0)
            # One thread sums in one order, so the bundle does not depend on the number of cores.
            with threadpool_limits(1):
                bundle, skills_report = fit_skill_models(log, names, settings, show)

    report = Report(repeats, conflicts, skills_report, posttest_report)
    provenance = _provenance(own, posttest, settings, report)
    bundle = replace(bundle, course=own[0].course, posttest=model, provenance=provenance)
    return Trained(bundle, report)


def _wanted(only: str | None, *, has_posttest: bool) -> list[str]:
    if only is None:
        return list(FITTERS)
    names = {name.strip() for name in only.split(",")}
    if unknown := sorted(names - {*FITTERS, _POSTTEST}):
        choices = ", ".join([*FITTERS, _POSTTEST])
        raise InputError(f"--only: there is no model {unknown[0]!r}; choose from {choices}")
    if _POSTTEST in names and not has_posttest:
        raise InputError("--only posttest needs the test's results; give them with --posttest")
    return [name for name in FITTERS if name in names]


def _possible(wanted: list[str], log: AnswerLog, *, named: bool) -> list[str]:
    names = [name for name in wanted if len(log) and (log.skills.names or name not in NEED_SKILLS)]
    if named and names != wanted:
        lack = "no answer names a skill" if len(log) else "the logs have no first attempt"
        impossible = ", ".join(name for name in wanted if name not in names)
        raise InputError(f"cannot fit {impossible}: {lack}")
    return names


def of_one_course(events: list[Event], course: str | None) -> list[Event]:
    """The named course's events; without a name, the logs must have only one course."""
    courses = list(dict.fromkeys(event.course for event in events))
    if not courses:
        raise InputError("the logs have no events")
    if course is None and len(courses) == 1:
        return events
    if course not in courses:
        found = ", ".join(map(repr, courses[:_COURSES_NAMED]))
        more = " and more" if len(courses) > _COURSES_NAMED else ""
        raise InputError(
            f"a bundle is for one course, and the logs have {found}{more}; choose with --course"
        )
    return [event for event in events if event.course == course]


def each_once(events: list[Event]) -> tuple[list[Event], int, int]:
    """The first event under each id, and how many later ones were equal to it, and were not."""
    firsts: dict[tuple[str, str], Event] = {}
    conflicts = 0
    for event in events:
        first = firsts.setdefault((event.student_id, event.event_id), event)
        conflicts += first is not event and first != event
    return list(firsts.values()), len(events) - len(firsts) - conflicts, conflicts


def events_digest(events: Iterable[Event]) -> str:
    """The SHA-256 of the events as native JSON Lines."""
    digest = sha256()
    for event in events:
        digest.update(dump_event(event) + b"\n")
    return digest.hexdigest()


def _provenance(
    events: list[Event], posttest: PostTestSheet | None, settings: TrainSettings, report: Report
) -> dict[str, Any]:
    inputs = {"events": events_digest(events)}
    if posttest is not None:
        inputs["posttest"] = sha256(json.dumps(posttest, default=str).encode()).hexdigest()
    return {
        "learnstream": version("learnstream"),
        "seed": settings.seed,
        "settings": settings.model_dump(mode="json", include=set(TrainSettings.model_fields)),
        "sha256": inputs,
        "report": report.lines(),
        "sparse_skills": report.skills.sparse_skills if report.skills else [],
    }
