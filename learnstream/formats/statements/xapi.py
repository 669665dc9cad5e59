"""xAPI 1.0.3 and 2.0 statements, with the serious-games profile."""

import math
from typing import Any

from learnstream.formats.ids import microseconds
from learnstream.formats.marks import share_passes
from learnstream.formats.statements.context import Context, attempt_id
from learnstream.formats.statements.fields import (
    Fields,
    MalformedError,
    filled,
    last_part,
    measures,
    moment,
    part,
    text_at,
)
from learnstream.formats.statements.xapi_parts import (
    answers,
    attempt_of,
    containers_of,
    group_of,
    identifier_of,
    is_question,
    object_id,
    parent_of,
    share_of,
    skills_of,
    type_of,
    values_of,
)
from learnstream.formats.summary import SetAside, shown
from learnstream.schemas.errors import InputError, option

_LOOKING = frozenset(
    {"viewed", "experienced", "accessed", "navigated", "opened", "previewed", "read", "searched"}
    | {"watched", "listened", "downloaded", "loggedin", "loggedout", "logged-in", "logged-out"}
    | {"visited", "browsed"}
)
_LOOKED_AT_TYPES = ("page", "webpage", "link", "file", "media", "video", "audio")
_CONTAINER_TYPES = ("assessment", "course", "module", "lesson")


def is_statement(document: dict[str, Any]) -> bool:
    return isinstance(document.get("verb"), dict) or document.keys() >= {"actor", "verb"}


def learn(statement: dict[str, Any], context: Context) -> None:
    """Note what a statement says of others: that one is void, is its container, or is its copy."""
    verb, about = _verb(statement), statement.get("object")
    if verb == "voided":
        context.voided[object_id(about).lower()] = None
    elif answers(verb, about):
        if containers := containers_of(statement):
            student = _student(statement.get("actor"), context)
            context.containers.update((student, container) for container in containers)
        if attempt_of(statement):
            context.note_grade(statement_fields(statement, context))


def find_voided(statement: dict[str, Any], context: Context) -> None:
    """Note the student of a statement that is void. Whoever voids it may be someone else."""
    if (identifier := (text_at(statement, "id") or "").lower()) in context.voided:
        context.voided[identifier] = _student(statement.get("actor"), context)


def stored(statement: dict[str, Any]) -> float:
    """When a record store took the statement in; NaN if none did."""
    try:
        found = moment(statement.get("stored"), "stored")
    except InputError:
        found = None
    return found.timestamp() if found else math.nan


def statement_fields(statement: dict[str, Any], context: Context) -> Fields:
    """An answer if the statement says how a question went; a void; and otherwise an action."""
    verb, about = _verb(statement), statement.get("object")
    if not isinstance(about, dict):
        raise MalformedError("object: an xAPI statement needs one")
    identifier = statement.get("id")
    common = filled(
        # Statement ids are UUIDs, in which case means nothing.
        event_id=identifier.lower() if isinstance(identifier, str) else identifier,
        timestamp=moment(statement.get("timestamp") or statement.get("stored"), "timestamp"),
    )
    if verb == "voided":
        return common | _void(statement, context)
    group = group_of(statement.get("context"))
    common |= filled(
        student_id=_student(statement.get("actor"), context),
        # A look at another class's page must not move the student there.
        group=None if group and _only_looks(verb, about) else group,
        location=parent_of(statement),
    )
    result = statement.get("result")
    values, correct = values_of(result), _correct(statement, common["student_id"], context)
    if correct is None:
        values = measures(values | {"success": part(result, "success")})
        is_activity = about.get("objectType", "Activity") in ("Activity", "GroupActivity")
        target = object_id(about) if is_activity else None
        return common | filled(type="action", action=verb, target=target, values=values)
    if about.get("objectType") in ("Agent", "Group", "SubStatement"):
        raise SetAside("answers to a person or a statement, rather than to a question")
    item, attempt = object_id(about), attempt_of(statement)
    # A question that is copied in H5P keeps its id.
    asked = context.from_files and part(about, "definition", "description")
    if asked and context.questions.setdefault(item, asked) != asked:
        context.summary.reused[item] = None
    if attempt and "timestamp" in common:
        # The engine numbers only open attempts, so a copy under a new id needs this to count once.
        time = microseconds(common["timestamp"])
        common["attempt_id"] = attempt_id(common["student_id"], item, attempt, time, correct)
    answer = filled(
        item=item, skills=skills_of(statement), correct=correct, values=measures(values)
    )
    return common | answer | {"type": "response", "attempt": attempt}


def _verb(statement: dict[str, Any]) -> str:
    if (verb_id := text_at(statement, "verb", "id")) is None:
        raise MalformedError("verb.id: an xAPI statement needs one")
    return last_part(verb_id)


def _only_looks(verb: str, about: Any) -> bool:
    is_material = type_of(about).lower() in _LOOKED_AT_TYPES
    return verb.lower() in _LOOKING or (is_material and not answers(verb, about))


def _void(statement: dict[str, Any], context: Context) -> Fields:
    target = object_id(statement["object"]).lower()
    student = context.voided.get(target)
    if student is None:
        student = _student(statement.get("actor"), context)
        context.summary.note(
            "A void whose target is in none of the files takes back only a statement of its own "
            "actor; to void another student's, read the target's file with it"
        )
    return {"type": "void", "student_id": student, "target": target}


def _student(actor: Any, context: Context) -> str:
    if identifier := identifier_of(actor):
        return identifier
    if part(actor, "objectType") == "Group":
        members = actor.get("member")
        if isinstance(members, list) and len(members) == 1 and not part(members[0], "member"):
            return _student(members[0], context)
        raise SetAside("statements of an anonymous group")
    if context.from_files and (name := text_at(actor, "name")):
        context.summary.note("Actors with only a name were told apart by that name")
        return name
    if part(actor, "account", "name") == "":
        raise InputError("actor.account.name: it is empty")
    raise MalformedError(
        "actor: needs mbox, mbox_sha1sum, openid, or account with homePage and name"
    )


def _is_container(about: Any, student: str, context: Context) -> bool:
    """H5P calls a set of questions compound, and Open edX a GroupActivity."""
    interaction = part(about, "definition", "interactionType")
    if interaction == "compound" or part(about, "objectType") == "GroupActivity":
        return True
    is_parent = (student, text_at(about, "id")) in context.containers
    return interaction in (None, "other") and (is_parent or type_of(about) in _CONTAINER_TYPES)


def _correct(statement: dict[str, Any], student: str, context: Context) -> bool | None:
    """None for what is no answer. If it looked like one, the summary gets the reason."""
    verb, about, result = _verb(statement), statement["object"], statement.get("result")
    success, share, pass_mark = part(result, "success"), share_of(result), context.rules.pass_mark
    if not answers(verb, about):
        if not is_question(about) or (success is None and share is None):
            context.summary.why_no_answers["no statement is `answered`, or a verb like it"] = None
            return None
        reason = f"results under the verb {shown(verb)}"
    elif _is_container(about, student, context):
        reason = "totals of several questions"
    elif success is not None:
        return _truth(success, context)
    elif share is None:
        reason = "statements with no `success`, and no score with a maximum"
    elif pass_mark is not None or not 0 < share < 1:
        return share_passes(share, pass_mark)
    else:
        reason = f"partial scores, which need {option('pass_mark')}"
    context.summary.uncounted[reason] += 1
    return None


def _truth(success: object, context: Context) -> bool:
    if isinstance(success, bool):
        return success
    if not isinstance(success, str) or success.lower() not in ("true", "false"):
        raise MalformedError("result.success: must be true or false")
    context.summary.note("A `success` written as text was read as true or false")
    return success.lower() == "true"
