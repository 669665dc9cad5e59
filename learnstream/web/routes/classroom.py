"""What the class page reads. Ids go in the query, since a browser rewrites a path such as `..`."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Header, HTTPException, Query, Response

from learnstream.engine.history import trajectory as outputs_of
from learnstream.engine.view import View
from learnstream.hosts.announcing import Audience
from learnstream.hosts.host import STUDENTS_AT_ONCE, Host, Student
from learnstream.journal.courses import tagged_history
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Identifier
from learnstream.schemas.forecasts import Check
from learnstream.schemas.identity import StudentKey
from learnstream.web.access import readable
from learnstream.web.classroom.forecasts import expected, tests_to_come, view_of_test
from learnstream.web.classroom.gradebook import gradebook
from learnstream.web.classroom.names import natural_order
from learnstream.web.classroom.overview import MOST_SKILLS, class_view, skill_view
from learnstream.web.classroom.questions import questions_of
from learnstream.web.classroom.reviews import due_on, due_skills, fading
from learnstream.web.classroom.roster import Placed
from learnstream.web.classroom.summary import ClassLoader, ClassSummary
from learnstream.web.classroom.trajectory import trajectory
from learnstream.web.classroom.views import (
    ClassView,
    Directory,
    Group,
    Order,
    SkillView,
    TestView,
    Trajectory,
    Viewer,
)
from learnstream.web.limits import EVENTS_PER_REQUEST
from learnstream.web.routes.context import Caller, Gateway, Parts, ReadingRoute
from learnstream.web.routes.students import existing_student
from learnstream.web.tokens import Grant

MAX_STUDENTS = 5000

router = APIRouter(prefix="/v1/class", route_class=ReadingRoute)

_Course = Annotated[Identifier | None, Query(description="Default: the token's, or `--course`.")]
_Asked = TypeVar("_Asked")
_Result = TypeVar("_Result")
# Each thread keeps the memory that it has used, so with several a page that refreshes would grow.
_CLASS_THREAD = ThreadPoolExecutor(1)


@router.get("/groups", summary="Courses and groups")
async def groups(gateway: Parts, grant: Caller) -> Directory:
    """The groups that have students, as far as the token can see them."""
    _refuse_players(grant)
    placed = await gateway.roster.placed(gateway.host, partial(_can_see, grant))
    visible = await _visible_groups(gateway.host, grant, placed)
    visible.sort(key=lambda group: (group.course, natural_order(group.name or "")))
    courses = [group.course for group in visible] or list(gateway.host.engine.courses)
    usual = _usual_course(gateway, grant)
    return Directory(
        now=_now(),
        notice=gateway.settings.notice,
        game=gateway.settings.game_link,
        viewer=Viewer(groups=list(grant.groups)) if grant else None,
        default_course=usual if grant or usual in courses or not courses else courses[0],
        groups=visible,
    )


@router.get("", summary="A class at a glance")
async def overview(
    gateway: Parts,
    grant: Caller,
    course: _Course = None,
    group: Identifier | None = None,
    search: Annotated[
        str, Query(max_length=200, description="Keeps the rows whose name or id has these words.")
    ] = "",
    order: Order = "name",
    page: Annotated[int, Query(ge=1)] = 1,
    columns: Annotated[
        int, Query(ge=0, le=MOST_SKILLS, description="Rows give the first so many of `skills`.")
    ] = MOST_SKILLS,
    statuses: Annotated[bool, Query(description="Whether to run the models for each row.")] = True,
) -> ClassView:
    """Who needs help, skills to reteach, reviews, missed questions, and a page of students."""
    host, name = gateway.host, course or _usual_course(gateway, grant)
    summary = await _summary(gateway, grant, name, group)
    chances = await _read_each(host, name, await _apart(lambda: due_skills(summary)), fading)
    view = await _apart(
        lambda: class_view(summary, chances, search=search, order=order, page=page, columns=columns)
    )
    if statuses:
        cells = {row.student_id: row.cells for row in view.rows if row.cells}
        found = await _read_each(host, name, cells, lambda seen, own: seen.status(own).skills)
        for row in view.rows:
            row.skills = found.get(row.student_id, {})
    return view


@router.get(".csv", summary="The gradebook", response_class=Response)
async def class_csv(
    gateway: Parts, grant: Caller, course: _Course = None, group: Identifier | None = None
) -> Response:
    """A CSV file with a row for each student and a column for each skill."""
    summary = await _summary(gateway, grant, course or _usual_course(gateway, grant), group)
    headers = {"Content-Disposition": 'attachment; filename="gradebook.csv"'}
    return Response(await asyncio.to_thread(gradebook, summary), 200, headers, "text/csv")


@router.get("/tests", summary="Forecasts beside results")
async def tests(
    gateway: Parts, grant: Caller, course: _Course = None, group: Identifier | None = None
) -> list[Check]:
    """For each test that these students have sat, what was forecast just before it."""
    host, audience = gateway.host, _class(grant, course or _usual_course(gateway, grant), group)
    return await gateway.checker.checks(host, host.engine, host.contents, audience)


@router.get("/forecasts", summary="Each test's forecast and results")
async def forecasts(
    gateway: Parts,
    grant: Caller,
    course: _Course = None,
    group: Identifier | None = None,
    test: Annotated[Identifier | None, Query(description="Only this test.")] = None,
    student_id: Annotated[Identifier | None, Query(description="Only this student.")] = None,
) -> list[TestView]:
    """The course's tests in its own order. Forecasts assume no more practice."""
    host, name = gateway.host, _class(grant, course or _usual_course(gateway, grant), group).course
    content = host.contents.of(name)
    if not (chosen := [content.test(test)] if test else [*content.tests.values()]):
        return []
    if student_id:
        summary = await _alone(gateway, name, await _student(gateway, grant, (name, student_id)))
    else:
        summary = await _summary(gateway, grant, name, group)
    checks, found = await gateway.checker.results(
        host, host.engine, host.contents, name, summary.takers
    )
    asked = await _apart(lambda: tests_to_come(summary, chosen))
    for own in (await _read_each(host, name, asked, partial(expected, content))).values():
        found += own
    by_test, with_rows = {one.test: one for one in checks}, bool(test or student_id)
    return await _apart(
        lambda: [view_of_test(summary, one, found, by_test, with_rows) for one in chosen]
    )


@router.get("/skill", summary="One skill in a class")
async def one_skill(
    gateway: Parts,
    grant: Caller,
    skill: Identifier,
    course: _Course = None,
    group: Identifier | None = None,
) -> SkillView:
    """Each student who has practised the skill, those behind first, and its missed questions."""
    name = course or _usual_course(gateway, grant)
    summary = await _summary(gateway, grant, name, group)
    if skill not in summary.skills:
        raise HTTPException(404, "skill: none of these students has practised it")
    chances = await _read_each(gateway.host, name, due_on(summary, skill), fading)
    return await _apart(lambda: skill_view(summary, chances, skill))


@router.get("/student", summary="One student's trajectory", response_model=Trajectory)
async def one_student(
    gateway: Parts,
    grant: Caller,
    response: Response,
    student_id: Identifier,
    course: _Course = None,
    if_none_match: Annotated[str, Header()] = "",
) -> Any:
    """Every answer with its time, each stop in plain words, and the reasons for the forecast."""
    host, key = gateway.host, (course or _usual_course(gateway, grant), student_id)
    student, now = await _student(gateway, grant, key), _now()
    # Reading a history is the costly part, so an unchanged one is read again once a minute.
    state = student.state
    tag = f'W/"{state.generation}-{state.seq}-{now.timestamp() // 60:.0f}"'
    if tag == if_none_match:
        return Response(status_code=304)
    response.headers["ETag"] = tag
    engine, learnt, history = host.engine, await host.learnt(), await host.history(key)
    history = tagged_history(host.contents, history)
    if share := gateway.shares.of(grant):
        share.spend(len(history) // EVENTS_PER_REQUEST)
    view, summary = engine.view(key, state, learnt, now), await _alone(gateway, key[0], student)
    return await asyncio.to_thread(
        trajectory, summary, view, outputs_of(engine, key, history, learnt, host.contents)
    )


def _now() -> datetime:
    return datetime.now(UTC)


async def _student(gateway: Gateway, grant: Grant | None, key: StudentKey) -> Student:
    readable(grant, Audience(*key))
    placed = await gateway.roster.place(gateway.host, key)
    if placed and _can_see(grant, key[0], placed.group):
        return placed.student
    return await existing_student(gateway.host, grant, key)


async def _alone(gateway: Gateway, course: str, student: Student) -> ClassSummary:
    loader = await _loader(gateway.host, course)
    loader.add([student])
    if not loader.students:
        raise HTTPException(404, "student_id: none of this student's events count")
    return _summary_of(gateway, course, loader)


async def _read_each(
    host: Host, course: str, asked: Mapping[str, _Asked], read: Callable[[View, _Asked], _Result]
) -> dict[str, _Result]:
    """What the models say now to the question about each student, a few students at a time."""
    engine, learnt, now = host.engine, await host.learnt(), _now()
    keys, found = [(course, student_id) for student_id in asked], {}

    def read_part(part: Mapping[StudentKey, Student]) -> None:
        for key, student in part.items():
            found[key[1]] = read(engine.view(key, student.state, learnt, now), asked[key[1]])

    for start in range(0, len(keys), STUDENTS_AT_ONCE):
        part = await host.students(keys[start : start + STUDENTS_AT_ONCE])
        await asyncio.to_thread(read_part, part)
    return found


def _usual_course(gateway: Gateway, grant: Grant | None) -> str:
    return grant.course if grant else gateway.rules.course


async def _summary(
    gateway: Gateway, grant: Grant | None, course: str, group: str | None
) -> ClassSummary:
    host, audience = gateway.host, _class(grant, course, group)
    placed = await gateway.roster.placed(
        host, lambda own, name: own == course and name in (audience.groups or [name])
    )
    size = sum(
        visible.students
        for visible in await _visible_groups(host, grant, placed)
        if visible.course == course and group in (None, visible.name)
    )
    if size > MAX_STUDENTS:
        raise InputError(f"group: choose one; a view holds {MAX_STUDENTS} students, not {size}")
    loader = await _loader(host, course)
    rostered = {one.key[1] for one in placed}
    async for part in host.in_parts(audience):
        await _apart(partial(loader.add, [one for one in part if one.student_id not in rostered]))
    await _apart(partial(loader.add, (one.student for one in placed)))
    return await _apart(lambda: _summary_of(gateway, course, loader))


async def _loader(host: Host, course: str) -> ClassLoader:
    served, content = host.engine.course(course), host.contents.of(course)
    return await _apart(
        lambda: ClassLoader(
            served, questions_of(content), content.curriculum if content.parts.placement else None
        )
    )


async def _apart(work: Callable[[], _Result]) -> _Result:
    return await asyncio.wrap_future(_CLASS_THREAD.submit(work))


def _summary_of(gateway: Gateway, course: str, loader: ClassLoader) -> ClassSummary:
    names = gateway.roster.names(course)
    return ClassSummary(loader, names, gateway.settings.low_score, _now().timestamp())


async def _visible_groups(host: Host, grant: Grant | None, placed: list[Placed]) -> list[Group]:
    sizes = Counter(await host.groups())
    sizes.update((one.key[0], one.group) for one in placed)
    sizes.subtract((one.key[0], None) for one in placed if one.state)
    return [
        Group(course=course, name=name, students=students)
        for (course, name), students in sizes.items()
        if students > 0 and _can_see(grant, course, name)
    ]


def _class(grant: Grant | None, course: str, group: str | None) -> Audience:
    """The students whom a view may hold; 403 if the token cannot see them."""
    _refuse_players(grant)
    return readable(grant, Audience(course, groups=(group,) if group else None))


def _refuse_players(grant: Grant | None) -> None:
    if grant and grant.role == "player":
        raise HTTPException(403, "a player's token cannot see the class")


def _can_see(grant: Grant | None, course: str, group: str | None) -> bool:
    return grant is None or (grant.opens(course) and (not grant.groups or group in grant.groups))
