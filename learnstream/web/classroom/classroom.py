"""What the class page's routes share: names, the items table, and summaries of states."""

import asyncio
import time
from collections.abc import Mapping, Sequence

from learnstream.engine.course import Course
from learnstream.runtime.audience import Audience
from learnstream.runtime.host import Host, Student
from learnstream.schemas.identity import StudentKey
from learnstream.web.classroom.questions import Questions
from learnstream.web.classroom.roll import Roll
from learnstream.web.classroom.standing import Summary, summarise

MAX_STUDENTS = 5000


class Classroom:
    """Makes rolls. It remembers summaries, so a refresh decodes only the states that changed."""

    def __init__(
        self, names: Mapping[str, str], item_skills: Mapping[str, tuple[str, ...]], low_score: float
    ) -> None:
        self.questions = Questions(item_skills)
        self._names, self._low_score = names, low_score
        self._known: dict[StudentKey, tuple[int, Summary]] = {}

    async def roll(self, host: Host, audience: Audience) -> Roll:
        """The audience's students as they are now. Only a few states are held at a time."""
        if len(self._known) > 2 * MAX_STUDENTS:
            self._known = {}
        course, summaries = host.engine.course(audience.course), list[Summary]()
        async for part in host.in_parts(audience):
            summaries += await asyncio.to_thread(
                list, (self._summary(audience.course, course, student) for student in part)
            )
        # One whose events were all voided, or who was merged into another, has left the class.
        present = [summary for summary in summaries if summary.seq]
        return await asyncio.to_thread(self.roll_of, course, present)

    def roll_of(self, course: Course, students: Sequence[Summary]) -> Roll:
        return Roll(course, students, self._names, self._low_score, time.time())

    def _summary(self, name: str, course: Course, student: Student) -> Summary:
        key, version = (name, student.student_id), hash((course.id, student.stored))
        known = self._known.get(key)
        if known is None or known[0] != version:
            state = student.state
            course.check(state)
            known = self._known[key] = version, summarise(student.student_id, state)
        return known[1]
