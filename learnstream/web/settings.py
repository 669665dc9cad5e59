"""Settings of the gateway."""

from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from learnstream.schemas.settings import Settings

Role = Literal["player", "teacher", "server", "operator"]

SHORTEST_SECRET = 32

TESTS_HELP = "A table of test, item, skills, and perhaps marks, at and course; repeat for more."

_USUAL_PORTS = {"http": 80, "https": 443}


class TokenSettings(Settings):
    """Tokens."""

    token_secret: str | None = Field(
        default=None,
        min_length=SHORTEST_SECRET,
        repr=False,
        description="Signs and checks tokens; a gateway that has it requires them. "
        "Best set as LEARNSTREAM_TOKEN_SECRET.",
    )


class GatewaySettings(TokenSettings):
    """The gateway and its class page."""

    host: str = Field(default="127.0.0.1", description="Any but a loopback address needs tokens.")
    port: int = Field(default=8000, ge=0, le=65535, description="0 picks a free one.")
    allow_origin: list[str] = Field(
        default=[], description="A site whose pages may call, as https://game.example; repeatable."
    )
    prerequisites: list[Path] = Field(
        default=[], description="A table of skill, requires and perhaps course; repeat for more."
    )
    tests: list[Path] = Field(default=[], description=TESTS_HELP)
    placement: bool = Field(
        default=False, description="Let `next` pass over skills that a student very likely knows."
    )
    rate_limit: float = Field(
        default=20,
        ge=0,
        allow_inf_nan=False,
        description="Requests a second for a player's token; other roles get more. 0: no limits.",
    )
    low_score: float = Field(
        default=0.4, ge=0, le=1, description="Flag an expected score under this share of the marks."
    )
    notice: str | None = Field(default=None, description="Shown at the top of the class page.")
    game_link: str | None = Field(default=None, description="A game's address, beside the notice.")
    roster: Path | None = Field(
        default=None,
        description="A table of student_id, name and perhaps group, for the class page.",
    )

    @field_validator("allow_origin")
    @classmethod
    def _as_browsers_send_them(cls, origins: list[str]) -> list[str]:
        return [_origin(address) for address in origins]


class ClusterSettings(Settings):
    """Serving a cluster."""

    kafka: str | None = Field(
        default=None,
        description="Brokers, as host:port,host:port. Without them the gateway is embedded.",
    )
    wait_seconds: float = Field(
        default=3, ge=0, le=300, description="The wait for an event's outputs; then it is pending."
    )


def _origin(address: str) -> str:
    parts = urlsplit(address.lower())
    if not parts.scheme or not parts.hostname or "*" in address or parts.path.strip("/"):
        raise ValueError("give each site as scheme, host and any port: https://game.example")
    usual = f":{_USUAL_PORTS.get(parts.scheme)}"
    return f"{parts.scheme}://{parts.netloc.removesuffix(usual).encode('idna').decode()}"
