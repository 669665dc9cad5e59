"""Who may hear of a student. It goes by the group that the student is in now, on both hosts."""

from typing import NamedTuple


class Pupil(NamedTuple):
    """A student, and the group that they are in."""

    course: str
    student_id: str
    group: str | None


class Audience(NamedTuple):
    """Some of a course's students. None puts no limit on the student or on the groups."""

    course: str
    student_id: str | None = None
    groups: tuple[str, ...] | None = None

    def includes(self, pupil: Pupil) -> bool:
        return (
            pupil.course == self.course
            and self.student_id in (None, pupil.student_id)
            and (self.groups is None or pupil.group in self.groups)
        )

    def gains(self, pupil: Pupil, former_group: str | None) -> bool:
        """Whether a move brought the student in, so that their stops are news here."""
        return self.includes(pupil) and not self.includes(pupil._replace(group=former_group))
