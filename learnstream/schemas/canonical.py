"""An event's canonical JSON: the one spelling that journals store and digests are made from."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import reduce
from operator import or_
from typing import Annotated, Any, get_args

import msgspec
from pydantic import TypeAdapter

from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import DEFAULT_COURSE, Event
from learnstream.schemas.limits import MAX_EVENT_BYTES

_LIMITS = ("min_length", "max_length", "ge", "le")
_PLAIN = {"str": str, "int": int, "float": float, "bool": bool, "datetime": str}

_STRUCTS = {struct.type: struct for struct in get_args(EventStruct)}

_encode = msgspec.json.Encoder(order="deterministic").encode

read_canonical: Callable[[bytes], EventStruct] = msgspec.json.Decoder(EventStruct).decode
"""The struct of an event that was validated before it was stored. Only types are checked."""


def as_struct(event: Event) -> EventStruct:
    """The event in the form whose fields are quickest to read and to encode."""
    struct: EventStruct = msgspec.convert(vars(event), _STRUCTS[event.type])
    return struct


def canonical_json(event: EventStruct) -> bytes:
    """The event as `dump_event` writes it, with its values in order of name, at any size."""
    if event.course is not DEFAULT_COURSE and event.course == DEFAULT_COURSE:
        # msgspec leaves out only the very object that is the default.
        event = msgspec.structs.replace(event, course=DEFAULT_COURSE)
    return _encode(event)


Canonical = tuple[str, str, bytes]
"""A valid event's course, student id and canonical JSON."""


def canonicalise(record: bytes) -> Canonical | None:
    """What `parse_event` and `canonical_json` would give, at a fifth of the cost.

    It never refuses: None leaves the record to `parse_event`, which is laxer and names the cause.
    """
    try:
        event = _decode_strictly(record)
        for name, validate in _VALIDATORS[type(event)]:
            if (value := getattr(event, name)) is not None:
                setattr(event, name, validate(value))
    except (ValueError, RecursionError):
        return None
    if event.type == "result":  # Its fields are checked together.
        return None
    json = canonical_json(event)
    fits = len(record) <= MAX_EVENT_BYTES >= len(json)
    return (event.course, event.student_id, json) if fits else None


def _strict_struct(model: Any) -> tuple[type, list[tuple[str, Callable[[Any], Any]]]]:
    """A struct with the limits of the model's schema, and the model's own validators to call."""
    fields: list[Any] = []
    validators: list[tuple[str, Callable[[Any], Any]]] = []
    for name, info in model.model_fields.items():
        if name == "type":
            continue
        adapter: TypeAdapter[Any] = TypeAdapter(info.rebuild_annotation())
        schema: Any = adapter.core_schema
        default = () if info.is_required() else [info.get_default(call_default_factory=True)]
        fields.append((name, _strict_type(schema), *default))
        if schema["type"] == "nullable":
            schema = schema["schema"]
        if schema["type"].startswith("function-"):
            validate = adapter.validator.validate_python
            is_time = name.endswith("timestamp")
            validators.append((name, _usually_quick(validate) if is_time else validate))
    struct = msgspec.defstruct(
        model.__name__,
        fields,
        tag=(tag := model.model_fields["type"].default),
        namespace={"type": tag},
        gc=False,
        kw_only=True,
        omit_defaults=True,
        forbid_unknown_fields=True,
    )
    return struct, validators


def _usually_quick(validate: Callable[[str], datetime]) -> Callable[[str], datetime]:
    """Spares a UTC time of this century the validator, which costs more than all other fields."""
    is_usual = re.compile(
        r"20\d\d-\d\d-\d\dT([01]\d|2[0-3]):\d\d:\d\d(\.\d+)?Z", re.ASCII
    ).fullmatch
    return lambda text: datetime.fromisoformat(text) if is_usual(text) else validate(text)


def _strict_type(schema: Any) -> Any:
    """The msgspec type that takes no more than a pydantic core schema does."""
    kind = schema["type"]
    if kind == "nullable":
        return _strict_type(schema["schema"]) | None
    if kind.startswith("function-"):
        return _strict_type(schema["schema"])
    if kind == "union":
        # A choice that converts its value is left to pydantic.
        return reduce(
            or_, [_strict_type(one) for one in schema["choices"] if one["type"] in _PLAIN]
        )
    if kind == "tuple":
        base: Any = tuple.__class_getitem__((_strict_type(schema["items_schema"][0]), ...))
    elif kind == "dict":
        base = dict.__class_getitem__(
            (_strict_type(schema["keys_schema"]), _strict_type(schema["values_schema"]))
        )
    else:
        base = _PLAIN[kind]
    return Annotated[
        base, msgspec.Meta(**{name: schema[name] for name in _LIMITS if name in schema})
    ]


_VALIDATORS = dict(map(_strict_struct, get_args(Event)))
_decode_strictly: Callable[[bytes], Any] = msgspec.json.Decoder(reduce(or_, _VALIDATORS)).decode
