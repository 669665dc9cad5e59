"""A record that could not be used."""

from pydantic import BaseModel, ConfigDict, Field

UNTRUSTED = "untrusted"
"""The kind of every letter from a player's or a teacher's token, which may be beyond its scope."""


class Origin(BaseModel):
    """Where the record was read."""

    topic: str
    partition: int
    offset: int


class DeadLetter(BaseModel):
    """Published to the dead-letter topic, with all that is needed to mend and resend the record."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    kind: str = Field(description="One of a few fixed words, such as invalid or conflict.")
    cause: str
    origin: Origin
    key: bytes | None = Field(description="The record's key, in URL-safe base64.")
    value: bytes | None = Field(description="The record's bytes, in URL-safe base64.")
