"""Finding the students whom an operator names. A mistyped name is an error, never a no-op."""

from collections.abc import Collection, Sequence

from learnstream.hosts.host import Host
from learnstream.journal.retention import Activity, Retention
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import DEFAULT_COURSE, make_event
from learnstream.schemas.identity import StudentKey


async def find_student(host: Host, student_id: str, course: str | None) -> StudentKey:
    """The student with events under this id: in this course, or in the only one that has any."""
    subject, found = f"events of student {student_id!r}", await host.courses_of(student_id)
    return choose_courses(host, subject, found, [course] if course else [])[0], student_id


async def students_to_erase(
    host: Host, student_id: str, courses: Sequence[str], *, unseen: bool
) -> list[StudentKey]:
    """The id in each course. One that was erased before is found too, so a run can be repeated."""
    for name in courses or [DEFAULT_COURSE]:
        owner = {"student_id": student_id, "course": name}
        make_event({"type": "profile", "event_id": "-", "values": {}, **owner})  # Checks both ids.
    found = set(courses) if unseen else await host.courses_of(student_id)
    if courses or not found:
        others = set(courses) or {DEFAULT_COURSE, *await host.courses()}
        for name in others - found:
            if any(mark.erased_at for mark in await host.marks([(name, student_id)])):
                found.add(name)
    try:
        chosen = choose_courses(host, "events of this id", found, courses)
    except InputError as error:
        if found and not courses:
            raise
        raise InputError(f"{error}. To mark an id that has none yet, give --unseen") from None
    return [(name, student_id) for name in chosen]


async def group_members(host: Host, group: str, courses: Sequence[str]) -> list[StudentKey]:
    """Those who are in the group now."""
    found = {course for course, name in await host.groups() if name == group}
    return [
        (course, student.student_id)
        for course in choose_courses(host, f"students in group {group!r}", found, courses)
        async for part in host.in_class(course, group)
        for student in part
    ]


async def idle_students(
    host: Host, rule: Retention, courses: Sequence[str]
) -> tuple[list[StudentKey], int]:
    """Those whom the rule does not keep, and how many more only their events' arrival keeps.

    An id that is in use in one of the courses is kept in all, since it may be one child.
    """
    readings = {one: Activity(one) for one in (rule, rule._replace(by_timestamps=True))}
    async for arrivals in host.journal():
        for activity in readings.values():
            activity.add(arrivals)
    if courses:
        found = {course for course, _ in readings[rule].students()} | await host.courses()
        choose_courses(host, "students", found, courses)
    idle = []
    for activity in readings.values():
        students = activity.students()
        chosen = [key for key in students if not courses or key[0] in courses]
        in_use = {key[1] for key in chosen if students[key]}
        idle.append(sorted(key for key in chosen if key[1] not in in_use))
    return idle[0], len({*idle[-1]}.difference(idle[0]))


def choose_courses(
    host: Host, subject: str, found: Collection[str], given: Sequence[str]
) -> list[str]:
    """The given courses, if the subject was found in each; with none given, the only one found."""
    listed = ", ".join(map(repr, sorted(found)))
    if missing := [course for course in given if course not in found]:
        elsewhere = f"; there are some in {listed}" if found else ""
        raise InputError(f"course {missing[0]!r} in {host.place} has no {subject}{elsewhere}")
    if not found:
        raise InputError(f"no course in {host.place} has {subject}; check the spelling")
    # One name may be two children, or two classes, in two courses.
    if len(found) > 1 and not given:
        raise InputError(f"there are {subject} in courses {listed}; choose with --course")
    return list(dict.fromkeys(given or found))
