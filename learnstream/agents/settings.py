"""Settings of a worker."""

from pydantic import Field

from learnstream.schemas.settings import Settings

FIRST_HTTP_PORT = 9470


class WorkerSettings(Settings):
    """How the worker runs."""

    partitions: int = Field(
        default=8,
        ge=1,
        le=4096,
        description="Of each topic that is created. The journal's number can never change.",
    )
    replicas: int | None = Field(
        default=None,
        ge=1,
        description="Of each topic that is created; the worker waits for that many brokers. "
        "Default: one for each broker that is up, at most 3.",
    )
    session_timeout: float = Field(
        default=30, ge=1, description="Seconds of silence before others take this worker's share."
    )
    patience: float = Field(
        default=120, ge=1, description="Seconds without progress before the worker exits."
    )
    skip_lost_input: bool = Field(
        default=False, description="Go on past input that Kafka deleted before it was read."
    )
    http_host: str = Field(default="127.0.0.1", description="Where health and metrics listen.")
    http_port: int | None = Field(
        default=None,
        ge=0,
        le=65535,
        description=f"Their port. Default: the first free one from {FIRST_HTTP_PORT}.",
    )
