"""What the class page reads. Ids go in the query, since a browser rewrites a path such as `..`."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Header, HTTPException, Query, Response

from learnstream.engine.history import trajectory as outputs_of
from learnstream.hosts.announcing import Audience
from learnstream.hosts.host import Host
from learnstream.journal.courses import tagged_history
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Identifier
from learnstream.schemas.forecasts import Check
from learnstream.web.access import readable
from learnstream.web.classroom.gradebook import gradebook
from learnstream.web.classroom.names import natural_order
from learnstream.web.classroom.overview import MOST_SKILLS, class_view, skill_view
from learnstream.web.classroom.questions import Questions, questions_of
from learnstream.web.classroom.roster import Placed
from learnstream.web.classroom.summary import ClassLoader, ClassSummary
from learnstream.web.classroom.trajectory import trajectory
from learnstream.web.classroom.views import (
    ClassView,
    Directory,
    Group,
    Order,
    SkillView,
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
        now=datetime.now(UTC),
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
    view = await _apart(
        lambda: class_view(summary, search=search, order=order, page=page, columns=columns)
    )
    if not statuses:
        return view
    learnt, now = await host.learnt(), datetime.now(UTC)
    for row in view.rows:
        key = name, row.student_id
        if row.cells and (student := await host.student(key)):
            seen = host.engine.view(key, student.state, learnt, now)
            row.skills = (await asyncio.to_thread(seen.status, row.cells)).skills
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
    _refuse_players(grant)
    name, host = course or _usual_course(gateway, grant), gateway.host
    audience = readable(grant, Audience(name, groups=(group,) if group else None))
    return await gateway.checker.checks(host, host.engine, host.contents, audience)


@router.get("/skill", summary="One skill in a class")
async def one_skill(
    gateway: Parts,
    grant: Caller,
    skill: Identifier,
    course: _Course = None,
    group: Identifier | None = None,
) -> SkillView:
    """Each student who has practised the skill, those behind first, and its missed questions."""
    summary = await _summary(gateway, grant, course or _usual_course(gateway, grant), group)
    if skill not in summary.skills:
        raise HTTPException(404, "skill: none of these students has practised it")
    return await _apart(lambda: skill_view(summary, skill))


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
    readable(grant, Audience(*key))
    placed, now = await gateway.roster.place(host, key), datetime.now(UTC)
    is_rostered = placed and _can_see(grant, key[0], placed.group)
    student = placed.student if placed and is_rostered else await existing_student(host, grant, key)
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
    view = engine.view(key, state, learnt, now)
    loader = ClassLoader(view.course, await _questions(host, key[0]))
    loader.add([student])
    if not loader.students:
        raise HTTPException(404, "student_id: none of this student's events count")
    summary = _summary_of(gateway, key[0], loader)
    return await asyncio.to_thread(
        trajectory, summary, view, outputs_of(engine, key, history, learnt, host.contents)
    )


def _usual_course(gateway: Gateway, grant: Grant | None) -> str:
    return grant.course if grant else gateway.rules.course


async def _summary(
    gateway: Gateway, grant: Grant | None, course: str, group: str | None
) -> ClassSummary:
    _refuse_players(grant)
    audience = readable(grant, Audience(course, groups=(group,) if group else None))
    host = gateway.host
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
    loader = ClassLoader(host.engine.course(course), await _questions(host, course))
    rostered = {one.key[1] for one in placed}
    async for part in host.in_parts(audience):
        await _apart(partial(loader.add, [one for one in part if one.student_id not in rostered]))
    await _apart(partial(loader.add, (one.student for one in placed)))
    return await _apart(lambda: _summary_of(gateway, course, loader))


async def _questions(host: Host, course: str) -> Questions:
    return await _apart(partial(questions_of, host.contents.of(course)))


async def _apart(work: Callable[[], _Result]) -> _Result:
    return await asyncio.wrap_future(_CLASS_THREAD.submit(work))


def _summary_of(gateway: Gateway, course: str, loader: ClassLoader) -> ClassSummary:
    names = gateway.roster.names(course)
    return ClassSummary(loader, names, gateway.settings.low_score, time.time())


async def _visible_groups(host: Host, grant: Grant | None, placed: list[Placed]) -> list[Group]:
    sizes = Counter(await host.groups())
    sizes.update((one.key[0], one.group) for one in placed)
    sizes.subtract((one.key[0], None) for one in placed if one.state)
    return [
        Group(course=course, name=name, students=students)
        for (course, name), students in sizes.items()
        if students > 0 and _can_see(grant, course, name)
    ]


def _refuse_players(grant: Grant | None) -> None:
    if grant and grant.role == "player":
        raise HTTPException(403, "a player's token cannot see the class")


def _can_see(grant: Grant | None, course: str, group: str | None) -> bool:
    return grant is None or (grant.opens(course) and (not grant.groups or group in grant.groups))
