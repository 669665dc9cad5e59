"""Tests get pydantic events from the simulation, and structs from `answers`."""

from pydantic import BaseModel

from learnstream.schemas.canonical import as_struct, canonical_json


def struct(event):
    return as_struct(event) if isinstance(event, BaseModel) else event


def as_json(event):
    return canonical_json(struct(event))
