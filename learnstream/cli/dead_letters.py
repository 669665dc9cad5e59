"""`learnstream dead-letters`."""

import json
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from learnstream.cli.messages import say
from learnstream.cli.operating import DataFolder, chosen_host, operate
from learnstream.cli.tail import on_one_line
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.dead_letters import UNTRUSTED, DeadLetter, Origin
from learnstream.schemas.errors import InputError

if TYPE_CHECKING:
    from learnstream.hosts.host import Host


def dead_letters(
    context: typer.Context,
    kafka: KafkaSettings,
    redis: RedisSettings,
    kind: Annotated[str | None, typer.Option(help="Only this kind, such as invalid.")] = None,
    records: Annotated[
        bool,
        typer.Option("--records", help="Print the bare records, to mend them and then `publish`."),
    ] = False,
    resend: Annotated[
        bool, typer.Option("--resend", help="Send the records again as they are.")
    ] = False,
    data: DataFolder = None,
) -> None:
    """Print the records that could not be used, each with its cause, or send them again."""
    if records and resend:
        raise InputError("give --records or --resend, not both")
    settings = chosen_host(context, kafka, redis, data)
    if resend and isinstance(settings, Path):
        raise InputError("--resend is for a cluster; give --records, then `publish --gateway`")
    counts: Counter[str] = Counter()
    kept: list[DeadLetter] = []

    async def read(host: "Host") -> None:
        async for letter in host.dead_letters():
            counts[letter.kind] += 1
            if kind in (None, letter.kind):
                (kept.append if records or resend else _print)(letter)

    operate(settings, read)
    kinds = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    say(f"Dead letters by kind: {kinds}." if counts else "There are no dead letters.")
    if (records or resend) and not kind and counts[UNTRUSTED]:
        # Sent again by an operator, they would pass with an operator's rights.
        kept = [letter for letter in kept if letter.kind != UNTRUSTED]
        say(f"Left out players' and teachers' letters; read them, then give --kind {UNTRUSTED}.")
    if resend:
        _resend(kafka, _each_record_once(kept))
    elif records:
        for record in _each_record_once(kept):
            sys.stdout.buffer.write(on_one_line(record) + b"\n")


def _print(letter: DeadLetter) -> None:
    text = letter.value and letter.value.decode(errors="backslashreplace")
    print(json.dumps(letter.model_dump(exclude={"key", "value"}) | {"record": text or ""}))


def _each_record_once(letters: Iterable[DeadLetter]) -> dict[bytes, Origin]:
    """In the order in which they were read. A record that was resent in vain has two letters."""
    origins: dict[bytes, Origin] = {}
    for letter in sorted(letters, key=lambda letter: tuple(letter.origin)):
        if letter.value:
            origins.setdefault(letter.value, letter.origin)
    if unsafe := [record for record in origins if _would_count_twice(record)]:
        say(
            f"Left out {len(unsafe)} records whose usable statements have neither id nor timestamp "
            "and would count twice; take the refused ones from `learnstream dead-letters`."
        )
    for record in unsafe:
        del origins[record]
    return origins


def _would_count_twice(record: bytes) -> bool:
    """Whether a member of the record was applied under an id that came from its offset."""
    from learnstream.formats.live import parse_record

    pairs = zip(parse_record(record), parse_record(record, origin="any"), strict=True)
    return any(type(without) is not type(with_origin) for without, with_origin in pairs)


def _resend(kafka: KafkaSettings, origins: dict[bytes, Origin]) -> None:
    from learnstream.broker import Writer

    with closing(Writer(kafka, kafka.topics.gameplay)) as writer:
        # Records that shared a partition share one again, and so keep their order.
        count = writer.write(
            (f"{origin.topic}:{origin.partition}".encode(), record)
            for record, origin in origins.items()
        )
    say(f"Sent {count} records to {kafka.topics.gameplay}.")
