"""xAPI 1.0.3 and 2.0 statements, with the serious-games profile."""

from contextlib import suppress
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
from learnstream.formats.tables.skills import split_skills
from learnstream.schemas.errors import InputError

_ANSWERING = ("answered", "selected")


class VoidError(InputError):
    """A statement that takes back another, which only a file can honour."""

    def __init__(self, voided_id: str) -> None:
        super().__init__("a void cannot be applied live: the voided statement may have counted")
        self.voided_id = voided_id


def is_statement(document: dict[str, Any]) -> bool:
    return isinstance(document.get("verb"), dict) or document.keys() >= {"actor", "verb"}


def statement_fields(statement: dict[str, Any], pass_mark: float | None) -> Fields:
    """An answer if the statement says how a question went, and otherwise an action."""
    verb_id = text_at(statement, "verb", "id")
    if verb_id is None:
        raise InputError("verb.id: an xAPI statement needs one")
    verb, about = last_part(verb_id), statement.get("object")
    if not isinstance(about, dict):
        raise InputError("object: an xAPI statement needs one")
    if verb == "voided":
        raise VoidError(_object_id(about).lower())
    result, identifier = statement.get("result"), statement.get("id")
    common = filled(
        # Statement ids are UUIDs, in which case means nothing.
        event_id=identifier.lower() if isinstance(identifier, str) else identifier,
        student_id=_student(statement.get("actor")),
        timestamp=moment(statement.get("timestamp") or statement.get("stored"), "timestamp"),
        group=text_at(statement, "context", "team", "name"),
        location=_parent(statement),
    )
    values = _values(result)
    correct = _correct(result, pass_mark) if verb.lower() in _ANSWERING else None
    if correct is None:
        values = measures(values | {"success": part(result, "success")})
        target = _object_id(about) if about.get("objectType", "Activity") == "Activity" else None
        return common | filled(type="action", action=verb, target=target, values=values)
    return common | filled(
        type="response",
        item=_object_id(about),
        skills=_skills(statement),
        correct=correct,
        values=measures(values),
    )


def _student(actor: Any) -> str:
    if mailbox := text_at(actor, "mbox"):
        return mailbox.removeprefix("mailto:")
    if digest := text_at(actor, "mbox_sha1sum"):
        return digest.lower()
    if openid := text_at(actor, "openid"):
        return openid
    home, name = text_at(actor, "account", "homePage"), part(actor, "account", "name")
    if home and isinstance(name, str | int) and name != "":
        return f"{home}|{name}"
    if part(actor, "objectType") == "Group":
        members = actor.get("member")
        if isinstance(members, list) and len(members) == 1 and not part(members[0], "member"):
            return _student(members[0])
        raise SetAside("statements of an anonymous group")
    raise InputError("actor: needs mbox, mbox_sha1sum, openid, or account with homePage and name")


def _object_id(about: dict[str, Any]) -> str:
    identifier = text_at(about, "id")
    if identifier is None:
        raise InputError("object.id: this xAPI statement needs one")
    return identifier


def _parent(statement: dict[str, Any]) -> str | None:
    parents = part(statement, "context", "contextActivities", "parent")
    return text_at(parents[0] if isinstance(parents, list) and parents else parents, "id")


def _correct(result: Any, pass_mark: float | None) -> bool | None:
    success = part(result, "success")
    if isinstance(success, bool):
        return success
    if success is not None:
        raise InputError("result.success: must be true or false")
    share = _share(result)
    return None if share is None or pass_mark is None else share_passes(share, pass_mark)


def _numbers(parts: Any) -> dict[str, Any]:
    """A copy in which the numbers that game trackers send as text are numbers."""
    copy = dict(parts) if isinstance(parts, dict) else {}
    for name, value in copy.items():
        if isinstance(value, str):
            with suppress(ValueError):
                copy[name] = float(value)
    return copy


def _share(result: Any) -> float | None:
    score = _numbers(part(result, "score"))
    if is_number(score.get("scaled")):
        return float(score["scaled"])
    raw, least, most = part(score, "raw"), part(score, "min") or 0, part(score, "max")
    if all(map(is_number, (raw, least, most))) and most > least:
        return float((raw - least) / (most - least))
    return None


def _extensions(holder: Any) -> dict[str, Any]:
    found = part(holder, "extensions")
    return (
        {last_part(iri): value for iri, value in found.items()} if isinstance(found, dict) else {}
    )


def _values(result: Any) -> dict[str, Any]:
    return _numbers(_extensions(result)) | filled(
        score=_numbers(part(result, "score")).get("raw"),
        scaled_score=_share(result),
        seconds=seconds(part(result, "duration")),
    )


def _skills(statement: dict[str, Any]) -> Any:
    for holder in (statement.get("context"), part(statement, "object", "definition")):
        extensions = _extensions(holder)
        if skills := extensions.get("skills") or extensions.get("skill"):
            return split_skills(skills) if isinstance(skills, str) else skills
    return None
