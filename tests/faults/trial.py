"""Two workers under load, and the means to hurt them and to see them recover."""

import json
from contextlib import ExitStack
from pathlib import Path
from random import Random

import redis

from learnstream.schemas.settings import EngineSettings
from tests.faults.load import Load
from tests.faults.verdict import judge
from tests.faults.worker import LAUNCHER, Trap
from tests.support.waiting import wait_until

PARTITIONS = 4

_ROOT = Path(__file__).resolve().parents[2]


class Trial:
    """`without` names a safeguard that the workers lack. `kafka` is needed only to restart it."""

    def __init__(
        self, installation, redis_server, kafka=None, *, seed=0, rate=200, without="", model=()
    ):
        self.installation, self.redis_server, self.kafka = installation, redis_server, kafka
        self.random, self.workers = Random(seed), []
        self._seed, self._rate, self._without = seed, rate, without
        self._received = []
        # `streak` changes its mind more often than the default, so stale decisions get a chance.
        self._engine = EngineSettings(model=list(model), policy="streak")

    def __enter__(self):
        with ExitStack() as opening:
            opening.callback(self.installation.kill_all)
            self.start_worker()
            self.start_worker()
            self.all_ready()
            self._predictions = opening.enter_context(
                self.installation.reader(self.installation.topics.predictions)
            )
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

    def redis(self):
        return redis.Redis.from_url(self.redis_server.url)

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
            assert self.load.playing, "the load could not publish"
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
        self._receive()
        return judge(self.installation, self._engine, self.load.published, self._received)

    def _receive(self):
        records = self._predictions.catch_up()
        values = [record.value for record in records]
        records.clear()
        self._received += values
        return values
