"""Two workers under load, and the means to hurt them and to see them recover."""

import json
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from random import Random

import redis

from learnstream.broker import Reader
from learnstream.broker.admin import SILENCE_SECONDS, Admin
from learnstream.schemas.settings import EngineSettings
from tests.faults.load import Load
from tests.faults.verdict import judge, stored_students, unequal
from tests.faults.worker import LAUNCHER, Trap
from tests.support.waiting import wait_until

PARTITIONS = 4

_ROOT = Path(__file__).resolve().parents[2]


def client_of(server):
    return redis.Redis.from_url(server.url)


class Trial:
    """Two workers and their load. `without` names a safeguard that the workers lack."""

    def __init__(
        self,
        installation,
        redis_servers,
        brokers=(),
        *,
        seed=0,
        rate=200,
        without="",
        model=(),
        policy="streak",
    ):
        self.installation, self.redis_servers, self.brokers = installation, redis_servers, brokers
        self.random, self.workers = Random(seed), []
        self._seed, self._rate, self._without = seed, rate, without
        self._received = []
        # `streak` changes its mind more often than the default, so stale decisions get a chance.
        self._engine = EngineSettings(model=list(model), policy=policy)

    def __enter__(self):
        with ExitStack() as opening:
            opening.callback(self.installation.kill_all)
            self.start_worker()
            self.start_worker()
            self.all_ready()
            topics = [self.installation.topics.predictions]
            reader = Reader(self.installation.kafka, topics, from_start=True)
            self._predictions = opening.enter_context(closing(reader))
            self.load = Load(self.installation, self._seed, self._rate, PARTITIONS)
            opening.callback(self.load.end)
            self.recovers()
            self._closing = opening.pop_all()
        return self

    def __exit__(self, *_error):
        self._closing.close()

    def start_worker(self):
        worker = self.installation.start(
            *("worker", "--policy", self._engine.policy, "--partitions", PARTITIONS),
            *(f"--model={folder}" for folder in self._engine.model),
            *("--session-timeout", 3, "--patience", 300, "--http-port", 0),
            launcher=LAUNCHER,
            env={
                "FAULTS_TRAPS": str(self.installation.directory),
                "FAULTS_WITHOUT": self._without,
                "PYTHONPATH": str(_ROOT),
            },
        )
        self.workers.append(worker)
        return worker

    def all_ready(self):
        """A worker that finds a server absent at its start rightly exits, so let starts finish."""
        self.installation.wait_until_ready(*self.workers)

    def catch(self, moment, signal_number):
        """Signal the first worker to reach this moment. It is returned, and no longer watched."""
        trap = Trap(self.installation.directory, moment)
        trap.set(signal_number)
        pid = self.wait(trap.victim, f"a worker to reach {moment!r}")
        (victim,) = [worker for worker in self.workers if worker.pid == pid]
        self.workers.remove(victim)
        return victim

    def a_redis_in_use(self):
        def in_use():
            return [server for server in self.redis_servers if client_of(server).dbsize()]

        return self.random.choice(self.wait(in_use, "Redis to hold something"))

    def start_redis(self, server):
        server.start()
        if len(self.redis_servers) > 1:
            state = partial(client_of(server).cluster, "INFO")
            self.wait(lambda: state()["cluster_state"] == "ok", "the node to rejoin its cluster")

    def start_broker(self, broker):
        broker.start()
        self.await_replicas()

    def await_replicas(self):
        """Kafka promises nothing if a second broker fails before the first has caught up."""
        admin = Admin(self.installation.kafka)

        def all_in_sync():
            topics = admin.ask(lambda: admin.client.list_topics(timeout=SILENCE_SECONDS)).topics
            partitions = [one for topic in topics.values() for one in topic.partitions.values()]
            return all(len(one.isrs) == len(self.brokers) and one.leader >= 0 for one in partitions)

        self.wait(all_in_sync, "every replica to be in sync")

    def recovers(self):
        """Wait until every seated student has had a prediction for an event that is sent now."""
        awaited = self.load.round()

        def all_predicted():
            awaited.difference_update(json.loads(value)["event_id"] for value in self._receive())
            return not awaited

        self.wait(all_predicted, "predictions to flow again")

    def play_until(self, events):
        self.wait(lambda: len(self.load.published) >= events, "more play")

    def wait(self, condition, what):
        """As `wait_until`, but a worker that exits of its own accord ends the trial at once."""

        def holds():
            ended = [worker for worker in self.workers if not worker.alive]
            value = condition()
            assert value or not ended, f"a worker exited:\n{ended[0].log[-4000:]}"
            assert self.load.playing, "the load could not publish, or change the course"
            return value

        # After a wipe the whole journal is applied again, so the deadline grows with it.
        seconds = 120 + len(self.load.published) // 1000
        logs = self.installation.logs
        return wait_until(holds, lambda: f"{what}\n{logs()}", seconds=seconds, every=0.2)

    def verdict(self):
        """Let the workers finish, and compare all that they did with what they should have."""
        self.recovers()
        self.load.end()
        self.wait(self.installation.caught_up, "the workers to catch up")
        assert all(worker.alive for worker in self.workers), self.installation.logs()
        self._received += [record.value for record in self._predictions.backlog()]
        return judge(self.installation, self._engine, self.load, self._received)

    def wipe_and_compare(self, verdict):
        """After the verdict: an emptied Redis must come back the same, generations included."""
        before = stored_students(self.installation, self._engine)
        for server in self.redis_servers:
            client_of(server).flushall()
        self.wait(self.installation.caught_up, "the workers to restore Redis")
        after = stored_students(self.installation, self._engine)
        verdict.note("students changed by a wipe", unequal(before, after))

    def _receive(self):
        values = [record.value for record in iter(partial(self._predictions.next, 0), None)]
        self._received += values
        return values
