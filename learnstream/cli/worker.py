"""`learnstream worker`."""

from learnstream.agents.settings import WorkerSettings
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.reading import RecordSettings
from learnstream.schemas.settings import EngineSettings


def worker(
    engine: EngineSettings,
    kafka: KafkaSettings,
    redis: RedisSettings,
    settings: WorkerSettings,
    records: RecordSettings,
) -> None:
    """Run the intake and modeler agents on Kafka and Redis. Start more to share the load."""
    from learnstream.agents.worker import run_worker
    from learnstream.engine.engine import Engine
    from learnstream.formats.live import load_rules

    run_worker(Engine.from_settings(engine), load_rules(records), kafka, redis, settings)
