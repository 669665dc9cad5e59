"""What the class page reads. Ids go in the query, since a browser rewrites a path such as `..`."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from learnstream.runtime.host import Audience, Host
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Identifier
from learnstream.web.access import readable
from learnstream.web.classroom.overview import MAX_STUDENTS, natural_order
from learnstream.web.classroom.standing import trajectory as trajectory_of
from learnstream.web.classroom.views import ClassView, Directory, Group, Order, Trajectory
from learnstream.web.routes.context import Caller, Parts
from learnstream.web.routes.students import existing_student
from learnstream.web.tokens import Grant

router = APIRouter(prefix="/v1/class")


@router.get("/groups", summary="Courses and groups")
async def groups(gateway: Parts, grant: Caller) -> Directory:
    """The groups that have students, as far as the token can see them."""
    visible = await _visible_groups(gateway.host, grant)
    visible.sort(key=lambda group: (group.course, natural_order(group.name or "")))
    courses = [group.course for group in visible] or list(gateway.host.engine.courses)
    usual = grant.course if grant else gateway.rules.course
    return Directory(
        notice=gateway.settings.notice,
        default_course=usual if grant or usual in courses or not courses else courses[0],
        groups=visible,
    )


@router.get("", summary="A class at a glance")
async def overview(
    gateway: Parts,
    grant: Caller,
    course: Identifier,
    group: Identifier | None = None,
    search: Annotated[str, Query(description="Keeps the rows whose id contains this.")] = "",
    order: Order = "name",
    page: Annotated[int, Query(ge=1)] = 1,
) -> ClassView:
    """Who needs help, the hardest post-test items, and a page of students by skills."""
    audience = readable(grant, Audience(course, groups=(group,) if group else None))
    host = gateway.host
    size = sum(
        visible.students
        for visible in await _visible_groups(host, grant)
        if visible.course == course and group in (None, visible.name)
    )
    if size > MAX_STUDENTS:
        raise InputError(f"group: choose one; a view holds {MAX_STUDENTS} students, not {size}")
    members = await host.read(audience)
    view = gateway.classroom.view
    return await asyncio.to_thread(view, host.engine, course, members, search, order, page)


@router.get("/student", summary="One student's trajectory")
async def trajectory(
    gateway: Parts, grant: Caller, course: Identifier, student_id: Identifier
) -> Trajectory:
    """The expected score over time, and each skill's answers and stops, in plain words."""
    student = await existing_student(gateway.host, grant, (course, student_id))
    return trajectory_of(gateway.host.engine, course, student, gateway.settings.low_score)


async def _visible_groups(host: Host, grant: Grant | None) -> list[Group]:
    if grant and grant.role == "player":
        raise HTTPException(403, "a player's token cannot see the class")
    return [
        Group(course=course, name=name, students=students)
        for (course, name), students in (await host.groups()).items()
        if grant is None
        or (course == grant.course and (grant.role == "server" or name in grant.groups))
    ]
