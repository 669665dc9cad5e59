"""The roster: names for the class page, and a group for those whom no event has given one."""

import asyncio
import logging
from collections import ChainMap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from learnstream.engine.state import StudentState, dump_state
from learnstream.formats.sheets.students import RosterSheet, read_roster
from learnstream.hosts.host import STUDENTS_AT_ONCE, Host, Student
from learnstream.schemas.errors import InputError
from learnstream.schemas.identity import StudentKey, student_digest
from learnstream.schemas.reading import RecordSettings

_LOOKING_SECONDS = 1.0

_log = logging.getLogger(__name__)


class Placed(NamedTuple):
    """A student whose group is the roster's, with their state if they have events."""

    key: StudentKey
    group: str
    state: StudentState | None

    @property
    def student(self) -> Student:
        """As if enrolled, for display."""
        state = replace(self.state or StudentState(), group=self.group, enrolled=True)
        return Student(self.key[1], dump_state(state))


class Roster:
    """The last good content of a file. It is held in memory only."""

    def __init__(self, path: Path | None = None, settings: RecordSettings | None = None) -> None:
        self._path, self._settings = path, settings or RecordSettings()
        self._seen = self._read = self._version()
        self._sheet = read_roster(path, self._settings) if path else RosterSheet({}, {})
        self._grouped: set[StudentKey] = set()
        """Those found to have a group in the journal, who need not be looked up again."""

    def names(self, course: str) -> Mapping[str, str]:
        names = self._sheet.names
        return ChainMap(names.get(course, {}), names.get(None, {}))

    async def placed(self, host: Host, wanted: Callable[[str, str], bool]) -> list[Placed]:
        """The students whom it puts in the wanted courses and groups."""
        listed = self._sheet.groups.items()
        groups = {
            key: group
            for key, group in listed
            if key not in self._grouped and wanted(key[0], group)
        }
        return await self._unless_in_journal(host, groups)

    async def place(self, host: Host, key: StudentKey) -> Placed | None:
        """The student, if it is the roster that gives their group."""
        group = self._sheet.groups.get(key)
        found = await self._unless_in_journal(host, {key: group} if group else {})
        return found[0] if found else None

    async def follow(self) -> None:
        while self._path:
            await asyncio.sleep(_LOOKING_SECONDS)
            await asyncio.to_thread(self.look)

    def look(self) -> None:
        """Read a changed file, once it has stayed the same from one look to the next."""
        earlier, self._seen = self._seen, self._version()
        if self._seen != earlier or self._seen == self._read:
            return
        self._read = self._seen
        try:
            sheet = read_roster(self._path, self._settings)
            if not (sheet.names or sheet.groups):
                raise InputError(f"{self._path} has no students")
        except Exception as error:  # A half-written workbook can fail in any way.
            # In a file that has lost its header, the columns are a child's id and name.
            cause = str(error).partition("; the columns are")[0]
            _log.warning("keeping the last good roster: %s", cause)
        else:
            if self._version() == self._read:
                self._sheet, self._grouped = sheet, set()

    async def _unless_in_journal(self, host: Host, groups: dict[StudentKey, str]) -> list[Placed]:
        """The journal wins: a stale row must not show a student who has been moved or erased."""
        keys, found = [key for key in groups if host.engine.serves(key[0])], []
        for start in range(0, len(keys), STUDENTS_AT_ONCE):
            part = keys[start : start + STUDENTS_AT_ONCE]
            states = {key: one.state for key, one in (await host.students(part)).items()}
            self._grouped.update(key for key, state in states.items() if state.group)
            found += [
                Placed(key, groups[key], state)
                for key in part
                if (state := states.get(key)) is None or state.group is None
            ]
        unknown = [one.key for one in found if one.state is None]
        marks = await host.marks(unknown) if unknown else []
        erased = {mark.student for mark in marks if mark.erased_at is not None}
        return [one for one in found if student_digest(*one.key).hex() not in erased]

    def _version(self) -> tuple[int, ...]:
        try:
            stat = self._path and self._path.stat()
        except OSError:
            return ()
        return (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) if stat else ()
