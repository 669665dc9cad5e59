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
    from learnstream.formats.live import Rules
    from learnstream.formats.sheets.course import read_flags

    rules, flags = Rules.of(records), read_flags(records)
    run_worker(engine, rules, flags, kafka, redis, settings)
