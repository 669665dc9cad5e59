"""Caliper 1.1 and 1.2 events. Only a `GradeEvent` says whether an answer was right."""

from functools import partial
from typing import Any

from learnstream.formats.marks import share_passes
from learnstream.formats.statements.context import Context, attempt_id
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
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.limits import MAX_TEXT_LENGTH

Entity = dict[str, Any]

_ANONYMOUS = "http://purl.imsglobal.org/caliper/Person"
_LASTING = ("type", "assignee", "assignable", "attempt", "count", "scoreGiven", "maxScore", "roles")
# An attempt's duration must not reach the events that came before its end.
_MOMENTARY = ("id", "duration")
_UNKNOWN: Entity = dict.fromkeys((*_LASTING, *_MOMENTARY))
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


def learn(member: Any, context: Context) -> None:
    """Note each entity described: an event may give just an IRI, and leave the rest to another."""
    waiting = [member]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting.extend(value)
        elif isinstance(value, dict):
            waiting += [inner for inner in value.values() if not isinstance(inner, str)]
            # A blank node's name means nothing outside its own event.
            if (name := text_at(value, "id")) and not name.startswith("_:") and not is_event(value):
                facts = {fact: value[fact] for fact in _LASTING if fact in value}
                context.entities.setdefault(name, {}).update(facts)


def find_first(member: dict[str, Any], context: Context) -> None:
    """Note the earliest grade of each attempt, once all entities are known."""
    if _action(member) == "Graded":
        context.note_grade(event_fields(member, context))


def event_fields(event: dict[str, Any], context: Context) -> Fields:
    """An answer for the grade of one item, and otherwise an action."""
    for name in ("actor", "action", "object"):
        if not event.get(name):
            raise InputError(f"{name}: a Caliper event needs one")
    action, entities = _action(event), partial(_entity, context)
    common = filled(event_id=event.get("id"), timestamp=moment(event.get("eventTime"), "eventTime"))
    # Every event names the course that it happened in, but a look at a page must move nobody.
    if action == "Graded" or event.get("type") in ("AssessmentEvent", "AssessmentItemEvent"):
        common |= filled(group=entities(event.get("group"))["id"])
    if action == "Graded":
        return common | _grade(event, context)
    if _is_staff(entities(event.get("membership"))["roles"]):
        raise SetAside("events of staff")
    context.summary.why_no_answers["no event is a `GradeEvent` of an `AssessmentItem`"] = None
    about, generated = entities(event["object"]), entities(event.get("generated"))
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


def _action(event: dict[str, Any]) -> str:
    return last_part(text_at(event, "action") or "")


def _entity(context: Context, reference: Any) -> Entity:
    """What is known of an entity, with None for the rest."""
    own = reference if isinstance(reference, dict) else {"id": reference}
    described = context.entities.get(text_at(own, "id") or "", {})
    return _UNKNOWN | described | {name: own[name] for name in own.keys() & _UNKNOWN.keys()}


def _graded(event: dict[str, Any], context: Context) -> tuple[Entity, Entity, Entity]:
    """The attempt, what it was an attempt at, and the score."""
    about, generated = part(event, "object"), part(event, "generated")
    if part(about, "extensions", "assignee") and part(generated, "score"):
        # Open edX keeps these in other places, and calls each problem an Assessment.
        attempt = _entity(context, about | about["extensions"])
        task = _entity(context, attempt["assignable"]) | {"type": "AssessmentItem"}
        return attempt, task, _entity(context, generated["score"])
    attempt, score = _entity(context, about), _entity(context, generated)
    if not attempt["assignee"]:
        attempt = _entity(context, score["attempt"])
    task = _entity(context, attempt["assignable"])
    if task["type"] is None and text_at(task, "id") in context.rules.items:
        task["type"] = "AssessmentItem"
    return attempt, task, score


def _grade(event: dict[str, Any], context: Context) -> Fields:
    attempt, task, score = _graded(event, context)
    if not attempt["assignee"]:
        raise SetAside("grades of an attempt that is not described, or has no assignee")
    student = _student(_entity(context, attempt["assignee"]), "object.assignee")
    given, most = score["scoreGiven"], score["maxScore"] or task["maxScore"]
    share = given / most if is_number(given) and is_number(most) and most > 0 else None
    values = measures(
        {"score": given, "scaled_score": share, "seconds": seconds(attempt["duration"])}
    )
    if given is not None and task["type"] is None:
        raise SetAside(
            "grades of something that may be an item or a whole assessment, as it has no type and "
            f"is not in {option('item_skills')}"
        )
    if given is None or task["type"] != "AssessmentItem":
        why = "grades with no score" if given is None else "grades of a whole assessment"
        context.summary.uncounted[why] += 1
        return filled(
            type="action", student_id=student, action="Graded", target=task["id"], values=values
        )
    if not is_number(given):
        raise InputError("generated.scoreGiven: must be a number")
    if share is None and given not in (0, 1):
        raise InputError("generated.maxScore: it is needed to tell right from wrong")
    return {"attempt": attempt["count"] or None} | filled(
        type="response",
        student_id=student,
        item=task["id"],
        correct=share_passes(given if share is None else share, context.rules.pass_mark),
        attempt_id=_attempt_id(student, attempt, task),
        values=values,
    )


def _attempt_id(student: str, attempt: Entity, task: Entity) -> str | None:
    """Some sensors give the attempt at a whole quiz for each of its items, or one for all tries."""
    name = text_at(attempt, "id")
    if name is None or name.startswith("_:"):
        return None
    return attempt_id(student, name, task["id"], str(attempt["count"]).removesuffix(".0"))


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
