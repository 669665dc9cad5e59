"""The parts of an xAPI statement: agents, activities, scores and extensions."""

from contextlib import suppress
from typing import Any

from learnstream.formats.statements.fields import (
    MalformedError,
    filled,
    is_number,
    last_part,
    part,
    seconds,
    text_at,
)
from learnstream.formats.tables.skills import split_skills

_ANSWERING = ("answered", "selected", "responded")
_QUESTION_TYPES = ("cmi.interaction", "interaction", "question")
_MOST_ATTEMPTS = 100


def identifier_of(agent: Any) -> str | None:
    if mailbox := text_at(agent, "mbox"):
        return mailbox.removeprefix("mailto:")
    if digest := text_at(agent, "mbox_sha1sum"):
        return digest.lower()
    if openid := text_at(agent, "openid"):
        return openid
    home, name = text_at(agent, "account", "homePage"), part(agent, "account", "name")
    return f"{home}|{name}" if home and isinstance(name, str | int) and name != "" else None


def group_of(context: Any) -> str | None:
    """By its identifier, since many schools have a 7a; by name only if it has none."""
    if not (part(context, "team") or part(context, "contextGroups")):
        return None
    groups = [
        part(context, "team"),
        *(part(one, "group") for one in _list(context, "contextGroups")),
    ]
    names = (*map(identifier_of, groups), *(text_at(group, "name") for group in groups))
    return next(filter(None, names), None)


def _list(holder: Any, *path: str) -> list[Any]:
    found = part(holder, *path)
    return found if isinstance(found, list) else [found]


def object_id(about: Any) -> str:
    identifier = text_at(about, "id")
    if identifier is None:
        raise MalformedError("object.id: this xAPI statement needs one")
    return identifier


def type_of(activity: Any) -> str:
    return last_part(text_at(activity, "definition", "type") or "")


def parent_of(statement: dict[str, Any]) -> str | None:
    """An attempt is new for every student, so no model could learn from it."""
    parents = _list(statement, "context", "contextActivities", "parent")
    return next((text_at(one, "id") for one in parents if one and type_of(one) != "attempt"), None)


def containers_of(statement: dict[str, Any]) -> set[str]:
    """The ids of all that the statement's object is part of."""
    if not (around := part(statement, "context", "contextActivities")):
        return set()
    ids = (text_at(one, "id") for one in (*_list(around, "parent"), *_list(around, "grouping")))
    return set(filter(None, ids)) - {object_id(statement.get("object"))}


def is_question(about: Any) -> bool:
    return type_of(about) in _QUESTION_TYPES or bool(part(about, "definition", "interactionType"))


def answers(verb: str, about: Any) -> bool:
    return verb.lower() in _ANSWERING or (verb.lower() == "evaluated" and is_question(about))


def attempt_of(statement: dict[str, Any]) -> int | None:
    """Some senders put a database's key here, which is no count."""
    for holder in (*_described(statement), statement.get("result")):
        if not (extensions := _extensions(holder)):
            continue
        stated = _numbers(extensions).get("attempt-id", 0)
        if is_number(stated) and stated in range(1, _MOST_ATTEMPTS + 1):
            return int(stated)
    return None


def _described(statement: dict[str, Any]) -> tuple[Any, Any]:
    return statement.get("context"), part(statement, "object", "definition")


def _numbers(parts: Any) -> dict[str, Any]:
    """A copy in which the numbers that game trackers send as text are numbers."""
    copy = dict(parts) if isinstance(parts, dict) else {}
    for name, value in copy.items():
        if isinstance(value, str):
            with suppress(ValueError):
                copy[name] = float(value)
    return copy


def share_of(result: Any) -> float | None:
    if not (score := _numbers(part(result, "score"))):
        return None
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


def values_of(result: Any) -> dict[str, Any]:
    return _numbers(_extensions(result)) | filled(
        score=_numbers(part(result, "score")).get("raw"),
        scaled_score=share_of(result),
        seconds=seconds(part(result, "duration")),
    )


def skills_of(statement: dict[str, Any]) -> Any:
    for holder in _described(statement):
        extensions = _extensions(holder)
        if skills := extensions.get("skills") or extensions.get("skill"):
            return split_skills(skills) if isinstance(skills, str) else skills
    return None
