"""A file that was published with 0.1.0 adds nothing when it is published again.

`released/ids.json` holds the event ids and content digests that 0.1.0 made. Never remake it.
"""

import json
from pathlib import Path

import pytest

from learnstream.formats.live import Rules, parse_record
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.identity import content_digest
from tests.formats.samples import read

FOLDER = Path(__file__).parent / "released"
RELEASED = json.loads((FOLDER / "ids.json").read_text())


def identities(events):
    return [f"{event.event_id} {content_digest(event).hex()}" for event in events]


@pytest.mark.parametrize("case", RELEASED["files"], ids=lambda case: case["file"])
def test_a_file_keeps_its_ids_and_contents(case):
    tables = {name: FOLDER / case[name] for name in ("profile", "item_skills") if name in case}
    events = read(FOLDER / case["file"], **tables, **case.get("options", {}))
    assert identities(events) == case["events"]


def test_a_live_record_keeps_its_ids_and_contents():
    files = (FOLDER / "xapi.jsonl", FOLDER / "caliper.jsonl")
    records = [line for file in files for line in file.read_bytes().splitlines()]
    events = [event for record in records for event in parse_record(record, Rules(), "topic/0/1")]
    assert identities(map(as_struct, events)) == RELEASED["live"]
