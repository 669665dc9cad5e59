"""`learnstream publish`."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Annotated

import typer
from msgspec.json import encode

from learnstream.cli.messages import say
from learnstream.cli.operating import operate
from learnstream.cli.reading import LogFiles, ProfileFile, reading_of
from learnstream.hosts.opening import Cluster
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import DEFAULT_COURSE, naming_course, within_limit
from learnstream.schemas.marks import Mark
from learnstream.schemas.reading import ReadSettings
from learnstream.schemas.topics import student_key
from learnstream.web.settings import TokenSettings

_BODY_BYTES = 256 * 1024
_TOKEN_SECONDS = 24 * 3600


def publish(
    files: LogFiles,
    reading: ReadSettings,
    kafka: KafkaSettings,
    redis: RedisSettings,
    tokens: TokenSettings,
    profile: ProfileFile = None,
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
    """Send logs or an export to the workers or a gateway. Sending a file twice changes nothing."""
    read = reading_of(files, reading, profile, sending=True)
    # The engine numbers open attempts itself, since it has the student's earlier answers too.
    marks, events = read.marks, read.structs(numbered=False)
    if gateway:
        records = (naming_course(within_limit(encode(one)), one.course) for one in events)
        _to_gateway(gateway, token or _operators_token(tokens), marks, records)
    else:
        from learnstream.broker import Writer

        if marks:
            operate(Cluster(kafka, redis), lambda host: host.carry(marks))
            _say_carried(marks)
        with closing(Writer(kafka, kafka.topics.gameplay)) as writer:
            count = writer.write(
                (student_key(one.course, one.student_id), within_limit(encode(one)))
                for one in events
            )
        say(f"Published {count} events to {kafka.topics.gameplay}.")


def _to_gateway(
    address: str, token: str | None, marks: Sequence[Mark], records: Iterable[bytes]
) -> None:
    from learnstream.schemas.workload import in_batches
    from learnstream.web.remote import Remote

    remote = Remote(address, token)
    for some in in_batches(marks, lambda mark: len(mark.model_dump_json()), _BODY_BYTES):
        remote.carry(some)
    if marks:
        _say_carried(marks)
    statuses: Counter[str] = Counter()
    causes: Counter[str] = Counter()
    for batch in in_batches(records, len, _BODY_BYTES):
        for result in remote.post(batch):
            statuses[result["status"]] += 1
            if result["status"] == "rejected":
                causes[result["cause"]] += 1
    counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
    say(f"Published {statuses.total()} events to {address}{f': {counts}' if counts else ''}.")
    if causes:
        listed = "; ".join(f"{cause} ({count})" for cause, count in causes.most_common(5))
        raise InputError(f"the gateway rejected {causes.total()} events: {listed}")


def _operators_token(tokens: TokenSettings) -> str | None:
    from learnstream.web.tokens import Grant, sign

    grant = Grant(role="operator", course=DEFAULT_COURSE, expires=time.time() + _TOKEN_SECONDS)
    return tokens.token_secret and sign(grant, tokens.token_secret)


def _say_carried(marks: Sequence[Mark]) -> None:
    erasures = sum(mark.erased_at is not None for mark in marks)
    say(f"Took over the marks of {len(marks)} students, of whom {erasures} were erased.")
