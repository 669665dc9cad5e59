"""Writes the JSON Schemas, the AsyncAPI document and the JavaScript client's types from the models.

Run it after changing a model: `python docs/api/generate.py`.
"""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, models_json_schema

from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.dead_letters import DeadLetter
from learnstream.schemas.events import Event
from learnstream.schemas.outputs import CandidateForecast, Decision, Output, Prediction
from learnstream.schemas.questions import NextQuestion, NextRequest
from learnstream.schemas.topics import Topics
from learnstream.web.routes.events import Result

Json = dict[str, Any]
Models = tuple[type[BaseModel], ...]

FOLDER = Path(__file__).parent
TYPESCRIPT = FOLDER.parents[1] / "learnstream/web/client/schemas.d.ts"
EVENTS: Models = get_args(Event)
OUTPUTS: Models = get_args(Output)

_INPUT = (
    "Takes events of any type. Kafka keeps order within one partition only, so send all of a "
    "student's events to one topic under one key. xAPI statements and Caliper events are taken too."
)
_OUTPUT = "After a crash a record may be repeated: keep only a higher (generation, seq) per key."
# Name: what the workers do with it, its messages, and what its users must know.
CHANNELS: dict[str, tuple[str, Models, str]] = {
    "gameplay": ("receive", EVENTS, _INPUT),
    "responses": ("receive", EVENTS, _INPUT),
    "predictions": ("send", (Prediction,), f"Keyed by a digest of course and student. {_OUTPUT}"),
    "decisions": (
        "send",
        (Decision,),
        f"Compacted by a digest of course, student and skill. {_OUTPUT} "
        "A record with no value deletes the decision under its key.",
    ),
    "dead_letters": ("send", (DeadLetter,), "Records that could not be used, with the cause."),
}


class _Draft7(GenerateJsonSchema):
    """The dialect that AsyncAPI and most code generators read."""

    schema_dialect = "http://json-schema.org/draft-07/schema#"

    def field_is_required(self, field: Any, total: bool) -> bool:
        # A model fills in its own `type`, but on the wire that is what tells the models apart.
        is_tag = len(field["schema"].get("schema", {}).get("expected", ())) == 1
        return is_tag or super().field_is_required(field, total)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def tuple_schema(self, schema: Any) -> Json:
        array = super().tuple_schema(schema)
        return {"items" if word == "prefixItems" else word: part for word, part in array.items()}


def documents() -> dict[str, Json]:
    """Every document, by the name of its file."""
    return {
        "event.schema.json": _json_schema("learnstream event", EVENTS),
        "output.schema.json": _json_schema("learnstream output", OUTPUTS),
        "dead-letter.schema.json": _json_schema("learnstream dead letter", (DeadLetter,)),
        "asyncapi.json": _asyncapi(),
    }


def typescript() -> str:
    """The declarations of what the JavaScript client sends and receives."""
    models = (*EVENTS, NextRequest, NextQuestion, CandidateForecast, Result)
    lines = [
        "// Written by docs/api/generate.py from the pydantic models. Do not edit.\n",
        f"export type Event = {' | '.join(model.__name__ for model in EVENTS)};",
    ]
    for name, schema in _definitions(models, "definitions").items():
        lines += ["", *_comment(schema, ""), f"export interface {name} {{"]
        for field, part in schema["properties"].items():
            mark = "" if field in schema.get("required", ()) else "?"
            lines += [*_comment(part, "  "), f"  {field}{mark}: {_type(part)};"]
        lines.append("}")
    return "\n".join(lines) + "\n"


def _comment(schema: Json, indent: str) -> list[str]:
    text = " ".join(schema.get("description", "").split())
    return [f"{indent}/** {text} */"] if text else []


def _type(schema: Json) -> str:
    match schema:
        case {"$ref": link}:
            return link.rpartition("/")[2]
        case {"const": value}:
            return json.dumps(value)
        case {"enum": values}:
            return " | ".join(map(json.dumps, values))
        case {"anyOf": choices} | {"oneOf": choices}:
            return " | ".join(dict.fromkeys(map(_type, choices)))
        case {"items": list(parts)}:
            return f"[{', '.join(map(_type, parts))}]"
        case {"items": item}:
            return f"Array<{_type(item)}>"
        case {"additionalProperties": dict(value)}:
            return f"Record<string, {_type(value)}>"
    return "number" if schema["type"] == "integer" else schema["type"]


def _json_schema(title: str, models: Models) -> Json:
    return {
        "$schema": _Draft7.schema_dialect,
        "title": title,
        "oneOf": [_link("definitions", model.__name__) for model in models],
        "definitions": _definitions(models, "definitions"),
    }


def _asyncapi() -> Json:
    models = (*EVENTS, *OUTPUTS, DeadLetter)
    defaults = KafkaSettings()
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "learnstream",
            "version": version("learnstream"),
            "description": "The workers' Kafka topics. The journal is internal and not described.",
        },
        "defaultContentType": "application/json",
        "servers": {"local": {"host": defaults.kafka, "protocol": "kafka"}},
        "channels": {
            name: {
                "address": getattr(Topics.under("{prefix}"), name),
                "description": description,
                "parameters": {"prefix": {"default": defaults.prefix}},
                "messages": {
                    model.__name__: _link("components/messages", model.__name__)
                    for model in messages
                },
            }
            for name, (_, messages, description) in CHANNELS.items()
        },
        "operations": {
            f"{action}_{name}": {"action": action, "channel": _link("channels", name)}
            for name, (action, _, _) in CHANNELS.items()
        },
        "components": {
            "messages": {
                model.__name__: {"payload": _link("components/schemas", model.__name__)}
                for model in models
            },
            "schemas": _definitions(models, "components/schemas"),
        },
    }


def _definitions(models: Models, place: str) -> Json:
    modes: list[tuple[type[BaseModel], JsonSchemaMode]] = [
        (model, "validation" if model in (*EVENTS, NextRequest) else "serialization")
        for model in models
    ]
    template = f"#/{place}/{{model}}"
    return models_json_schema(modes, ref_template=template, schema_generator=_Draft7)[1]["$defs"]


def _link(place: str, name: str) -> Json:
    return {"$ref": f"#/{place}/{name}"}


if __name__ == "__main__":
    for file_name, document in documents().items():
        (FOLDER / file_name).write_text(json.dumps(document, indent=2) + "\n")
    TYPESCRIPT.write_text(typescript(), "utf-8")
