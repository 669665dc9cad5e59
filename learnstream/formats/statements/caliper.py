"""Caliper 1.1 and 1.2 events. Only a `GradeEvent` says whether an answer was right."""

from typing import Any

from learnstream.formats.marks import share_passes
from learnstream.formats.statements.fields import (
    Fields,
    filled,
    is_number,
    last_part,
    measures,
    moment,
    part,
    seconds,
    text_at,
)
from learnstream.formats.summary import SetAside
from learnstream.schemas.errors import InputError
from learnstream.schemas.limits import MAX_TEXT_LENGTH

Entity = dict[str, Any]

_ANONYMOUS = "http://purl.imsglobal.org/caliper/Person"
_LASTING = ("type", "assignee", "assignable", "attempt", "count", "scoreGiven", "maxScore", "roles")
# An attempt's duration must not reach the events that came before its end.
_MOMENTARY = ("id", "duration")
_ROLES_READ = 100


def is_envelope(document: dict[str, Any]) -> bool:
    return isinstance(document.get("data"), list) and bool(
        document.keys() & {"sensor", "sendTime", "dataVersion"}
    )


def is_event(document: dict[str, Any]) -> bool:
    if (text_at(document, "type") or "").endswith("Event"):
        return bool(document.keys() & {"@context", "actor", "eventTime"})
    return document.keys() >= {"actor", "action", "eventTime"}


def is_entity(document: dict[str, Any]) -> bool:
    """A description of a person or a thing, which an envelope may carry beside its events."""
    return (
        (text_at(document, "type") or "")[:1].isupper()
        and "id" in document
        and not document.keys() & {"actor", "action", "eventTime", "student_id"}
        and not is_event(document)
    )


class Entities:
    """An event may give just an entity's IRI, and leave its description to another record."""

    def __init__(self) -> None:
        self._described: dict[str, Entity] = {}

    def learn(self, document: Any) -> None:
        waiting = [document]
        while waiting:
            value = waiting.pop()
            if isinstance(value, list):
                waiting.extend(value)
            elif isinstance(value, dict):
                waiting.extend(value.values())
                if (identifier := text_at(value, "id")) and not is_event(value):
                    facts = {name: value[name] for name in _LASTING if name in value}
                    self._described.setdefault(identifier, {}).update(facts)

    def __call__(self, reference: Any) -> Entity:
        """What is known of an entity, with None for the rest."""
        own = reference if isinstance(reference, dict) else {"id": reference}
        described = self._described.get(text_at(own, "id") or "", {})
        return {name: own.get(name, described.get(name)) for name in (*_LASTING, *_MOMENTARY)}


def event_fields(event: dict[str, Any], entities: Entities, pass_mark: float | None) -> Fields:
    """An answer for the grade of one item, and otherwise an action."""
    for name in ("actor", "action", "object"):
        if not event.get(name):
            raise InputError(f"{name}: a Caliper event needs one")
    action = last_part(text_at(event, "action") or "")
    common = filled(
        event_id=event.get("id"),
        timestamp=moment(event.get("eventTime"), "eventTime"),
        group=entities(event.get("group"))["id"],
    )
    about, generated = entities(event["object"]), entities(event.get("generated"))
    if action == "Graded":
        return common | _grade(about, generated, entities, pass_mark)
    if _is_staff(entities(event.get("membership"))["roles"]):
        raise SetAside("events of staff")
    attempt = entities(generated["attempt"]) if generated["attempt"] else generated
    if about["type"] == "Attempt" and about["assignable"]:
        # An attempt's own IRI is new for every student, so no model could learn from it.
        attempt, about = about, entities(about["assignable"])
    return common | filled(
        type="action",
        student_id=_student(entities(event["actor"]), "actor"),
        action=action,
        target=None if about["type"] in ("Attempt", "Session") else about["id"],
        values=measures({"seconds": seconds(attempt["duration"])}),
    )


def _grade(attempt: Entity, score: Entity, entities: Entities, pass_mark: float | None) -> Fields:
    if not attempt["assignee"]:
        attempt = entities(score["attempt"])
    if not attempt["assignee"]:
        raise SetAside("grades of an attempt with no assignee")
    student = _student(entities(attempt["assignee"]), "object.assignee")
    task = entities(attempt["assignable"])
    given, most = score["scoreGiven"], score["maxScore"] or task["maxScore"]
    share = given / most if is_number(given) and is_number(most) and most > 0 else None
    values = measures(
        {"score": given, "scaled_score": share, "seconds": seconds(attempt["duration"])}
    )
    if given is None or task["type"] not in ("AssessmentItem", None):
        return filled(
            type="action", student_id=student, action="Graded", target=task["id"], values=values
        )
    if not is_number(given):
        raise InputError("generated.scoreGiven: must be a number")
    if share is None and given not in (0, 1):
        raise InputError("generated.maxScore: it is needed to tell right from wrong")
    return filled(
        type="response",
        student_id=student,
        item=task["id"],
        correct=share_passes(given if share is None else share, pass_mark),
        attempt=attempt["count"] or None,
        values=values,
    )


def _student(person: Entity, name: str) -> str:
    identifier = text_at(person, "id")
    if identifier is None:
        raise InputError(f"{name}: it is needed to name the student")
    if identifier == _ANONYMOUS or person["type"] not in ("Person", None):
        raise SetAside("events of software or of an anonymous person")
    return identifier


def _is_staff(roles: Any) -> bool:
    if not isinstance(roles, list) or not roles:
        return False
    # Every event of a record may refer to one membership, so the work for each must be bounded.
    named = (part(role, "id") or role for role in roles[:_ROLES_READ])
    return not any(isinstance(name, str) and "Learner" in name[:MAX_TEXT_LENGTH] for name in named)
