"""`learnstream publish`."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, Self

import typer
from msgspec.json import encode

from learnstream.cli.messages import say
from learnstream.cli.operating import operate
from learnstream.cli.reading import LOGS_HELP, PostTestFile, ProfileFile, reading_of
from learnstream.hosts.opening import Cluster
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import DEFAULT_COURSE, naming_course, within_limit
from learnstream.schemas.marks import (
    AnyMark,
    CourseMark,
    LivesMark,
    Mark,
    ParametersMark,
    RevocationMark,
)
from learnstream.schemas.reading import ReadSettings, SheetSettings
from learnstream.schemas.topics import student_key
from learnstream.schemas.workload import in_batches
from learnstream.web.settings import TokenSettings

if TYPE_CHECKING:
    from learnstream.formats.sheets.posttest import Standing
    from learnstream.hosts.host import Host
    from learnstream.tutoring.contents import Content

_BODY_BYTES = 256 * 1024
_TOKEN_SECONDS = 24 * 3600


def publish(
    reading: ReadSettings,
    sheet: SheetSettings,
    kafka: KafkaSettings,
    redis: RedisSettings,
    tokens: TokenSettings,
    files: Annotated[list[Path] | None, typer.Argument(help=LOGS_HELP)] = None,
    profile: ProfileFile = None,
    posttest: PostTestFile = None,
    test: Annotated[
        str | None, typer.Option(help="The course's test of which --posttest has the results.")
    ] = None,
    gateway: Annotated[
        str | None, typer.Option(help="Send to this running `serve`, by its address, not to Kafka.")
    ] = None,
    token: Annotated[
        str | None,
        typer.Option(
            envvar="LEARNSTREAM_TOKEN", help="For --gateway. Default: one from --token-secret."
        ),
    ] = None,
) -> None:
    """Send logs, an export or a test's results to the workers or a gateway. Repeats count once."""
    if (posttest is None) != (test is None):
        raise InputError("--posttest and --test go together")
    if not (files or (posttest and not profile)):
        raise InputError("give log files, or only --posttest with --test")
    token, move = token or _operators_token(tokens), _Move.of([])
    events: Iterable[EventStruct] = ()
    if files:
        read = reading_of(files, reading, profile, sending=True)
        if reading.item_skills:
            say("With --item-skills the answers keep those skills, whatever the course says.")
        # The engine numbers open attempts itself, since it has the student's earlier answers too.
        move, events = _Move.of(read.marks), read.structs(numbered=False)
    if posttest and test is not None:
        from learnstream.formats.sheets.posttest import read_results

        where = gateway or Cluster(kafka, redis), token, reading.course or DEFAULT_COURSE
        found, standing = _content(*where).test(test), partial(_standing, *where, test)
        results, line = read_results(posttest, sheet, reading, found, standing)
        say(line)
        events = chain(events, results)
    if gateway:
        _to_gateway(gateway, token, move, events)
        return
    if move.before:
        operate(Cluster(kafka, redis), lambda host: host.carry(move.before))
        move.say_carried()
    if move.after:
        count = operate(Cluster(kafka, redis), lambda host: _to_journal(host, move, events))
        say(f"Published {count} events to {kafka.topics.journal}.")
        return
    from learnstream.broker import Writer

    with closing(Writer(kafka, kafka.topics.gameplay)) as writer:
        count = writer.write(
            (student_key(one.course, one.student_id), within_limit(encode(one))) for one in events
        )
    say(f"Published {count} events to {kafka.topics.gameplay}.")


def _content(where: str | Cluster, token: str | None, course: str) -> "Content":
    """The course as a gateway or a cluster has it."""
    from learnstream.remote import Connection, Remote
    from learnstream.tutoring.editing import Flags, read_course

    if isinstance(where, Cluster):
        return operate(where, lambda host: host.read_courses()).of(course)
    parts = read_course(Connection(Remote(where, token), course).course())
    return Flags({course: parts}).contents.of(course)


def _standing(
    where: str | Cluster, token: str | None, course: str, test: str, students: Iterable[str]
) -> "Standing":
    from learnstream.engine.history import History
    from learnstream.remote import Connection, Remote

    async def in_histories(host: "Host") -> "Standing":
        return {
            name: (one.event_id, one.timestamp)
            for name in students
            for one in History(await host.history((course, name))).steps
            if one.type == "result" and one.test == test
        }

    if isinstance(where, Cluster):
        return operate(where, in_histories)
    gateway = Connection(Remote(where, token), course)
    found = (gateway.test(name, test) for name in students)
    return {one.student_id: (one.result.event_id, one.at) for one in found if one.result}


class _Move(NamedTuple):
    """An export's marks, in the order in which a host must have them around its events."""

    before: list[AnyMark]
    after: list[AnyMark]
    """If there are any, the events go by the operator's way, which keeps them ahead of these."""
    learnt_under: str
    """The digest of the models under which the events have been learnt from, if any."""

    @classmethod
    def of(cls, marks: Sequence[AnyMark]) -> Self:
        plain = [one for one in marks if isinstance(one, Mark)]
        learnt = [one for one in marks if isinstance(one, ParametersMark)]
        lives = [one for one in marks if isinstance(one, LivesMark)]
        # The events give other numbers here, so they are applied in a generation of their own.
        plain += [Mark(student=one.student, generation=one.generation + 1) for one in lives]
        options = learnt[0].options if learnt else ""
        # The parameters come twice, in case a learner that had just started wrote over them.
        courses = [one for one in marks if isinstance(one, CourseMark)]
        revoked = [one for one in marks if isinstance(one, RevocationMark)]
        return cls([*revoked, *_one_each(plain), *courses, *learnt], [*learnt, *lives], options)

    def say_carried(self) -> None:
        if marks := [one for one in self.before if isinstance(one, Mark)]:
            erasures = sum(mark.erased_at is not None for mark in marks)
            say(f"Took over the marks of {len(marks)} students, of whom {erasures} were erased.")
        if count := sum(isinstance(one, RevocationMark) for one in self.before):
            say(f"Took over {count} marks of revoked tokens and used links.")


def _one_each(marks: Iterable[Mark]) -> Iterable[Mark]:
    merged: dict[str, Mark] = {}
    for mark in marks:
        other = merged.get(mark.student, mark)
        merged[mark.student] = Mark(
            student=mark.student,
            generation=max(mark.generation, other.generation),
            erased_at=max(filter(None, (mark.erased_at, other.erased_at)), default=None),
            checksums=tuple(sorted({*mark.checksums, *other.checksums})),
        )
    return merged.values()


async def _to_journal(host: "Host", move: _Move, events: Iterable[EventStruct]) -> int:
    from learnstream.engine.description import models_digest

    teach, count = move.learnt_under != models_digest(await host.active()), 0
    for batch in in_batches(events, lambda one: len(within_limit(encode(one))), _BODY_BYTES):
        count += len(await host.carry_events(batch, teach))
    await host.carry(move.after)
    return count


def _to_gateway(
    address: str, token: str | None, move: _Move, events: Iterable[EventStruct]
) -> None:
    from learnstream.remote import Remote

    remote = Remote(address, token)
    remote.carry(move.before)
    move.say_carried()
    statuses: Counter[str] = Counter()
    causes: Counter[str] = Counter()
    idle: Counter[str] = Counter()
    records = (naming_course(within_limit(encode(one)), one.course) for one in events)
    for batch in in_batches(records, len, _BODY_BYTES):
        results = (
            remote.carry_events(batch, move.learnt_under) if move.before else remote.post(batch)
        )
        for result in results:
            statuses[result["status"]] += 1
            if cause := result.get("cause"):
                (causes if result["status"] == "rejected" else idle)[cause] += 1
    remote.carry(move.after)
    counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
    say(f"Published {statuses.total()} events to {address}{f': {counts}' if counts else ''}.")
    if idle:
        say(f"{idle.total()} of them are stored, but change nothing: {_commonest(idle)}")
    if causes:
        raise InputError(f"the gateway rejected {causes.total()} events: {_commonest(causes)}")


def _commonest(causes: Counter[str]) -> str:
    return "; ".join(f"{cause} ({count})" for cause, count in causes.most_common(5))


def _operators_token(tokens: TokenSettings) -> str | None:
    from learnstream.web.tokens import Grant, sign

    grant = Grant(role="operator", course=DEFAULT_COURSE, expires=time.time() + _TOKEN_SECONDS)
    return tokens.token_secret and sign(grant, tokens.token_secret)
