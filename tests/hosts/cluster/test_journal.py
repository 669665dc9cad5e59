"""Events come back from the journal as they were written."""

from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from learnstream.hosts.cluster import journal
from learnstream.schemas import events
from learnstream.schemas.canonical import as_struct, canonical_json
from learnstream.schemas.identity import content_digest
from learnstream.schemas.topics import student_key

TEXT = st.text(min_size=1, max_size=8)
VALUES = st.dictionaries(TEXT, st.floats(-1e15, 1e15) | st.text(max_size=8), max_size=3)
MOMENTS = st.datetimes(datetime(1970, 1, 2), datetime(2200, 1, 1), timezones=st.just(UTC))
COMMON = {"event_id": TEXT, "student_id": TEXT, "course": TEXT, "timestamp": st.none() | MOMENTS}
SKILLS = st.lists(TEXT, min_size=1, max_size=3)
EVENTS = st.one_of(
    st.builds(events.Response, **COMMON, skills=SKILLS, correct=st.booleans(), values=VALUES),
    st.builds(events.Action, **COMMON, action=TEXT, target=st.none() | TEXT, values=VALUES),
    st.builds(events.Profile, **COMMON, values=VALUES),
    st.builds(events.Resume, **COMMON, skills=SKILLS),
)


@given(EVENTS)
def test_an_event_comes_back_from_the_journal_with_every_field(event):
    key = student_key(event.course, event.student_id) + next(journal.unique_suffixes())
    found = journal.read_record(
        SimpleNamespace(
            offset=0, timestamp=0, key=key, value=journal.EVENT + canonical_json(as_struct(event))
        )
    )
    assert {"type": found.event.type, **msgspec.structs.asdict(found.event)} == dict(event)
    assert found.content == content_digest(as_struct(event))
