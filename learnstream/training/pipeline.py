"""From one course's events to its bundle."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from learnstream.engine.history import corrected_log
from learnstream.models.bundle import Bundle, starter_bundle
from learnstream.models.bundle_files import bundle_id
from learnstream.schemas.canonical import canonical_json
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.event_structs import EventStruct, PlayStruct
from learnstream.schemas.identity import content_digest
from learnstream.schemas.posttest import PostTestSheet
from learnstream.schemas.posttest_settings import PostTestSettings
from learnstream.schemas.training import TrainSettings
from learnstream.training.answer_log import AnswerLog
from learnstream.training.course_tests import Labelled
from learnstream.training.extra import has_torch, train_extra
from learnstream.training.progress import Progress
from learnstream.training.report import CourseTestReport, Report
from learnstream.training.skills.registry import FITTERS, NEED_SKILLS, NEED_TORCH, fitter
from learnstream.tutoring.contents import CourseItem, CourseTest

_POSTTEST = "posttest"
_COURSES_NAMED = 10


class Trained(NamedTuple):
    """A bundle, and what training has to say about it."""

    bundle: Bundle
    report: Report


def train(
    events: Iterable[EventStruct],
    *,
    posttest: PostTestSheet | None = None,
    settings: TrainSettings | None = None,
    course: str | None = None,
    items: Mapping[str, CourseItem] | None = None,
    tests: Sequence[CourseTest] = (),
    progress: Progress | None = None,
) -> Trained:
    """Fit every model that the events allow. Where they have several courses, name one.

    `items` is the course's table, which may also say which skills bear on items of the post-test.
    `tests` are fitted to the results among the events, in place of a `posttest`.
    """
    settings, progress = settings or TrainSettings(), progress or (lambda _stage, _done: None)
    wanted = _wanted(settings.only, has_posttest=bool(posttest or tests))
    own, repeats, conflicts = as_counted(given := of_one_course(list(events), course))
    if not own:
        raise InputError("the logs have no answers or other play")
    labelled = Labelled.of(given, items or {}, tests, settings) if tests else None
    log = AnswerLog.read(own)
    names = _possible(wanted, log, named=settings.only is not None)
    if not (names or posttest or tests):
        raise InputError(
            "the logs have no first attempt at a question, and no post-test was given "
            f"({option('posttest')}): there is nothing to fit"
        )

    networks = has_torch() or _asks_for_a_network(settings)
    by_default = [] if settings.only else [name for name in names if name in NEED_TORCH]
    left_out = not networks and bool(by_default or posttest or tests)
    names = [name for name in names if networks or name not in by_default]

    bundle, skills_report, model, posttest_report = starter_bundle(), None, None, None
    test_reports: tuple[CourseTestReport, ...] = ()
    with train_extra():
        for name in names:
            fitter(name)  # A missing library is named now, and not after other models' work.
        if posttest is not None:
            from learnstream.training.posttest.fit import fit_posttest, tested_plays

            # A sheet that cannot be used is refused before the longer work.
            tested_plays(own, posttest, settings)
        if names:
            from learnstream.training.skill_models import fit_skill_models

            show = partial(progress, "Skill models")
            show(0.0)
            # One thread sums in one order, so the bundle does not depend on the number of cores.
            with threadpool_limits(1):
                bundle, skills_report = fit_skill_models(
                    log, names, settings, show, items, starter_leads=bool(tests)
                )
        elif tests and len(log):
            from learnstream.training.starter import StarterRun

            bundle = replace(bundle, layer=StarterRun.along(log, items).layer)
        bundle = replace(bundle, course=own[0].course)
        if labelled:
            bundle, test_reports = labelled.fit(bundle, networks, partial(progress, "Tests"))
        if posttest is not None:
            model, posttest_report = fit_posttest(
                own,
                posttest,
                settings,
                settings.seed,
                partial(progress, "Post-test model"),
                item_skills={name: one.skills for name, one in (items or {}).items() if one.skills},
                skills=bundle,
                networks=networks,
            )

    report = Report(repeats, conflicts, skills_report, posttest_report, left_out, test_reports)
    provenance = _provenance(own, posttest, settings, report)
    if labelled and labelled.until:
        provenance["until"] = labelled.until
    return Trained(replace(bundle, posttest=model, provenance=provenance), report)


def _asks_for_a_network(settings: TrainSettings) -> bool:
    usual = PostTestSettings()
    return any(getattr(settings, name) != value for name, value in usual)


def _wanted(only: str | None, *, has_posttest: bool) -> list[str]:
    if only is None:
        return list(FITTERS)
    names = {name.strip() for name in only.split(",")}
    if unknown := sorted(names - {*FITTERS, _POSTTEST}):
        choices = ", ".join([*FITTERS, _POSTTEST])
        raise InputError(
            f"{option('only')}: there is no model {unknown[0]!r}; choose from {choices}"
        )
    if _POSTTEST in names and not has_posttest:
        raise InputError(
            f"{option('only', _POSTTEST)} needs the test's results; "
            f"give them with {option('posttest')} or {option('test')}"
        )
    return [name for name in FITTERS if name in names]


def _possible(wanted: list[str], log: AnswerLog, *, named: bool) -> list[str]:
    names = [name for name in wanted if len(log) and (log.skills.names or name not in NEED_SKILLS)]
    if named and names != wanted:
        lack = "no answer names a skill" if len(log) else "the logs have no first attempt"
        impossible = ", ".join(name for name in wanted if name not in names)
        raise InputError(f"cannot fit {impossible}: {lack}")
    return names


def events_for(
    bundle: Bundle | None, events: list[EventStruct], course: str | None
) -> list[EventStruct]:
    """The events of the bundle's course. The starter, like no bundle, takes any one course."""
    own = bundle and course_of(bundle)
    if own and events and all(event.course != own for event in events):
        raise InputError(
            f"the bundle is for course {own!r}, and the logs are of {events[0].course!r}; "
            f"{option('course')} names the course of events that have none"
        )
    return of_one_course(events, own or course)


def course_of(bundle: Bundle) -> str | None:
    """The one course that the bundle serves; None for the starter, which serves any."""
    return None if bundle_id(bundle) == bundle_id(starter_bundle()) else bundle.course


def of_one_course(events: list[EventStruct], course: str | None) -> list[EventStruct]:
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
            f"a bundle is for one course, and the logs have {found}{more}; "
            f"choose with {option('course')}"
        )
    return [event for event in events if event.course == course]


def as_counted(events: Sequence[EventStruct]) -> tuple[list[PlayStruct], int, int]:
    """One course's corrected history; then the counts of repeats, and of ids used twice."""
    firsts: dict[tuple[str, str], EventStruct] = {}
    conflicts = 0
    for event in events:
        first = firsts.setdefault((event.student_id, event.event_id), event)
        conflicts += first is not event and content_digest(first) != content_digest(event)
    return list(corrected_log(firsts.values())), len(events) - len(firsts) - conflicts, conflicts


def events_digest(events: Iterable[PlayStruct]) -> str:
    """The SHA-256 of the events as native JSON Lines."""
    digest = sha256()
    for event in events:
        digest.update(canonical_json(event) + b"\n")
    return digest.hexdigest()


def _stops(report: Report) -> list[dict[str, Any]]:
    stops = report.skills and report.skills.validation and report.skills.validation.stops
    return stops.rows() if stops else []


def _provenance(
    events: list[PlayStruct],
    posttest: PostTestSheet | None,
    settings: TrainSettings,
    report: Report,
) -> dict[str, Any]:
    inputs = {"events": events_digest(events)}
    if posttest is not None:
        inputs["posttest"] = sha256(json.dumps(posttest, default=str).encode()).hexdigest()
    return {
        "learnstream": version("learnstream"),
        "seed": settings.seed,
        "settings": settings.model_dump(mode="json", include=set(TrainSettings.model_fields)),
        "sha256": inputs,
        "until": max((one.timestamp.timestamp() for one in events if one.timestamp), default=None),
        "report": report.lines(),
        "sparse_skills": report.skills.sparse_skills if report.skills else [],
        "stops": _stops(report),
    }
