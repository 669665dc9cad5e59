"""Small inputs, and short ways to read them."""

import json

from learnstream.engine.history import Arrival, History
from learnstream.formats.live import Rules, parse_json
from learnstream.formats.read import read_events
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.reading import ReadSettings


def read(*sources, profile=None, **options):
    return list(read_events(sources, ReadSettings(**options), profile).structs())


def summary(*sources, profile=None, **options):
    return str(read_events(sources, ReadSettings(**options), profile).summary)


def live(document, **rules):
    """A record's events, with the attempts that the engine would give them."""
    events = list(map(as_struct, parse_json(document, Rules(**rules))))
    students = dict.fromkeys(event.student_id for event in events)
    histories = (History(Arrival(e) for e in events if e.student_id == one) for one in students)
    return [event for history in histories for event in history.events]


def json_lines(*documents):
    return "".join(json.dumps(document) + "\n" for document in documents)


def native(event_id="e1", **fields):
    return {"type": "response", "event_id": event_id, "student_id": "s1", "correct": True} | fields


def statement(number=1, verb="answered", **parts):
    whole = {
        "id": f"aaaaaaaa-0000-4000-8000-{number:012}",
        "actor": {"mbox": "mailto:ann@school.test"},
        "verb": {"id": f"http://adlnet.gov/expapi/verbs/{verb}"},
        "object": {"id": "https://game.test/q1"},
        "result": {"success": True},
        "timestamp": f"2026-01-31T09:{number:02}:00Z",
    } | parts
    return {name: part for name, part in whole.items() if part is not None}


def void(number, voided):
    target = {"objectType": "StatementRef", "id": statement(voided)["id"].upper()}
    return statement(number, "voided", object=target, result=None)


def caliper_event(number=1, **parts):
    return {
        "@context": "http://purl.imsglobal.org/ctx/caliper/v1p2",
        "id": f"urn:uuid:bbbbbbbb-0000-4000-8000-{number:012}",
        "type": "ViewEvent",
        "actor": {"id": "https://school.test/ann", "type": "Person"},
        "action": "Viewed",
        "object": {"id": "https://school.test/page", "type": "WebPage"},
        "eventTime": f"2026-01-31T09:{number:02}:00.000Z",
    } | parts


def attempt(kind="AssessmentItem", count=1):
    return {
        "id": "https://school.test/attempts/1",
        "type": "Attempt",
        "assignee": "https://school.test/ann",
        "assignable": {"id": "https://school.test/q1", "type": kind},
        "count": count,
    }


def grade(given, most, number=1, **parts):
    score = {"id": f"urn:score:{number}", "type": "Score", "scoreGiven": given, "maxScore": most}
    grading = {
        "type": "GradeEvent",
        "actor": {"id": "https://school.test/marker", "type": "SoftwareApplication"},
        "action": "Graded",
        "object": attempt(),
        "generated": score,
    }
    return caliper_event(number, **(grading | parts))


def envelope(*members):
    return {"sensor": "https://school.test", "sendTime": "2026-01-31T10:00:00Z", "data": members}
