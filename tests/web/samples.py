"""Small records in the outside formats."""

from uuid import uuid4


def xapi_answer(name, success=True, **fields):
    return {
        "id": str(uuid4()),
        "actor": {"mbox": f"mailto:{name}@school.example"},
        "verb": {"id": "http://adlnet.gov/expapi/verbs/answered"},
        "object": {"id": "https://game.example/questions/1"},
        "result": {"success": success},
        **fields,
    }


def caliper_grade(student):
    """The actor is the grader, and the student is the attempt's assignee."""
    attempt = {
        "id": f"urn:uuid:{uuid4()}",
        "type": "Attempt",
        "assignee": student,
        "assignable": {"id": "https://game.example/questions/1", "type": "AssessmentItem"},
    }
    event = {
        "@context": "http://purl.imsglobal.org/ctx/caliper/v1p1",
        "id": f"urn:uuid:{uuid4()}",
        "type": "GradeEvent",
        "actor": "urn:grader",
        "action": "Graded",
        "object": attempt,
        "generated": {"id": "urn:score", "type": "Score", "maxScore": 1, "scoreGiven": 1},
        "eventTime": "2026-01-01T10:00:00.000Z",
    }
    return {
        "sensor": "https://game.example/sensor",
        "sendTime": event["eventTime"],
        "dataVersion": event["@context"],
        "data": [event],
    }
