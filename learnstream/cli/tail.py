"""`learnstream tail`."""

import re
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, cast

import typer

from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import InputError

if TYPE_CHECKING:
    from learnstream.client import OutputTopic


def tail(
    topic: Annotated[
        str,
        typer.Argument(
            help="predictions, decisions, gameplay, responses, journal or dead-letters."
        ),
    ],
    kafka: KafkaSettings,
    history: Annotated[
        bool,
        typer.Option(
            help="Begin with all that the topic holds. Without it, decisions begin with the "
            "current ones and other topics with nothing."
        ),
    ] = True,
    follow: Annotated[bool, typer.Option(help="Keep waiting for more, until Ctrl-C.")] = True,
    student: Annotated[str | None, typer.Option(help="Only this student's outputs.")] = None,
) -> None:
    """Print a topic's records, one a line. Repeated predictions and decisions are left out."""
    names = {name.removeprefix(f"{kafka.prefix}."): name for name in kafka.topics}
    name = topic.removeprefix(f"{kafka.prefix}.")
    if name not in names:
        raise InputError(f"there is no topic {topic!r}; choose from {', '.join(names)}")
    if name in ("predictions", "decisions"):
        lines = _outputs(kafka, cast("OutputTopic", name), history, follow, student)
    elif student is not None:
        raise InputError("--student works with predictions and decisions")
    else:
        lines = _records(kafka, names[name], history, follow)
    for line in lines:
        sys.stdout.buffer.write(line + b"\n")
        if follow:
            sys.stdout.buffer.flush()


def on_one_line(record: bytes) -> bytes:
    """The record without line breaks or a terminal's control codes. JSON keeps its meaning."""
    joined = b" ".join(record.splitlines())
    return re.sub(rb"[\x00-\x08\x0b-\x1f]", lambda code: b"\\u%04x" % ord(code[0]), joined)


def _outputs(
    kafka: KafkaSettings,
    topic: "OutputTopic",
    history: bool,
    follow: bool,
    student: str | None,
) -> Iterator[bytes]:
    from learnstream.client import Subscriber

    with Subscriber(kafka, topics=[topic], history=history, student_id=student) as subscriber:
        for output in subscriber.read() if follow else subscriber.backlog():
            yield output.model_dump_json().encode()


def _records(kafka: KafkaSettings, topic: str, history: bool, follow: bool) -> Iterator[bytes]:
    from learnstream.broker import Reader
    from learnstream.hosts.cluster.journal import EVENT

    header = EVENT if topic == kafka.topics.journal else b""
    with closing(Reader(kafka, [topic], from_start=history)) as reader:
        for record in iter(reader.next, None) if follow else reader.backlog():
            if record.value and record.value.startswith(header):
                yield on_one_line(record.value.removeprefix(header))
