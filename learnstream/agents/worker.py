"""A worker process, from its checks at the start to its last log line."""

import asyncio
import logging
import signal
import sys
import time
import traceback
from typing import TypeVar

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics
from threadpoolctl import threadpool_limits

from learnstream.agents import faust_hooks
from learnstream.agents.app import Agents
from learnstream.agents.health import Watchdog, serve_health
from learnstream.agents.settings import WorkerSettings
from learnstream.engine.description import name_bundles
from learnstream.engine.engine import Engine
from learnstream.formats.live import Rules
from learnstream.hosts import tuning
from learnstream.hosts.cluster import journal_checks, switching
from learnstream.hosts.cluster.bundles import engine_of
from learnstream.hosts.cluster.courses import CourseLog
from learnstream.hosts.cluster.kafka.client import KafkaClient
from learnstream.hosts.cluster.redis.client import RedisClient
from learnstream.hosts.cluster.redis.store import Store
from learnstream.hosts.cluster.relearning import Priors
from learnstream.hosts.metrics import WorkerMetrics
from learnstream.journal.rebuild import warn_if_unused
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.settings import EngineSettings
from learnstream.tutoring.editing import Flags

_LOADING_SECONDS = 0.9
_Result = TypeVar("_Result")

_log = logging.getLogger(__name__)


def run_worker(
    models: EngineSettings,
    rules: Rules,
    flags: Flags,
    kafka: KafkaSettings,
    redis: RedisSettings,
    own: WorkerSettings,
) -> None:
    """Serve until SIGTERM or SIGINT, or raise `OperationError` with the cause and the remedy."""
    _set_up_logging()
    store = Store(RedisClient(redis), kafka.prefix)
    # Batches are too small to gain from threads, and more workers are the way to use more cores.
    threadpool_limits(1)
    # Beside a long derivation's thread, the agents wait this long after each read or write.
    sys.setswitchinterval(0.001)
    try:
        tuning.run(_serve(models, rules, flags, kafka, store, own))
    except (InputError, OperationError):
        raise
    except Exception as error:
        # The error's own text could quote an event.
        where = "".join(traceback.format_tb(error.__traceback__))
        raise OperationError(
            f"the worker failed with {type(error).__name__}, and skipped nothing. If that happens "
            f"again after a restart, report it with these lines:\n{where}"
        ) from None
    _log.info("Stopped")


async def _serve(
    models: EngineSettings,
    rules: Rules,
    flags: Flags,
    brokers: KafkaSettings,
    store: Store,
    settings: WorkerSettings,
) -> None:
    # The port and the topics do not wait for the models, so that games can publish meanwhile.
    loading = asyncio.ensure_future(asyncio.to_thread(Engine.from_settings, models))
    if (await asyncio.wait([loading], timeout=_LOADING_SECONDS))[0]:
        loading.result()  # Wrong settings need no server to be told.
    watchdog = Watchdog(settings.patience)
    metrics = _start_metrics(settings, watchdog)
    for note in store.redis.check_no_eviction():
        _log.warning("Warning: %s", note)
    async with KafkaClient.open(brokers, settings.patience, settings.replicas) as kafka:
        kafka.on_progress = watchdog.beat
        kafka.layout = kafka.admin.prepare(settings.partitions)
        journal_checks.check_retention(kafka)
        _log.info("The topics are ready")
        engine, courses = await _loaded(loading, watchdog), CourseLog(kafka, store)
        stored = await courses.contents(await courses.newest())
        priors = Priors(stored.after(flags.changes(stored)), rules.course)
        switch = await switching.join(kafka, store, engine, priors)
        # Only a worker that may serve sets the courses.
        rules = rules._replace(contents=await courses.change(flags.logged_changes))
        for note in flags.notes:
            _log.warning(note)
        await kafka.fit_decisions()
        warn_if_unused(engine, switch.engine)
        engine = await engine_of(kafka, switch, engine)
        metrics.serving(switch.engine)
        _log.info("Serving %s", name_bundles(switch.engine))
        await _loaded(asyncio.ensure_future(asyncio.to_thread(engine.warm_up)), watchdog)

        agents = Agents(kafka, store, engine, switch, rules, courses, settings, metrics, watchdog)
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            # The loop's own add_signal_handler does not exist on Windows.
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(agents.stop))
        tuning.tune_memory_for_batches()
        await agents.run()


async def _loaded(loading: asyncio.Future[_Result], watchdog: Watchdog) -> _Result:
    watchdog.beat()
    if not (await asyncio.wait([loading], timeout=_LOADING_SECONDS))[0]:
        _log.info("Loading the models. After an install they are compiled, which can take a minute")
    while not loading.done():
        watchdog.beat()
        await asyncio.wait([loading], timeout=_LOADING_SECONDS)
    return loading.result()


def _start_metrics(settings: WorkerSettings, watchdog: Watchdog) -> WorkerMetrics:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    metrics = WorkerMetrics(registry)
    metrics.ready.set_function(lambda: watchdog.why_not_ready is None)
    serve_health(settings, watchdog, registry)
    return metrics


def _set_up_logging() -> None:
    logging.Formatter.converter = time.gmtime
    # The libraries log each retry of an outage, and their messages can quote records.
    logging.basicConfig(
        level=logging.CRITICAL, format="%(asctime)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%SZ"
    )
    logging.getLogger("learnstream").setLevel(logging.INFO)
    logging.getLogger(faust_hooks.__name__).setLevel(logging.CRITICAL)  # Faust logs as this module.
