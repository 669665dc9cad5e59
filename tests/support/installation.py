"""One learnstream on real servers, under a prefix of its own."""

import json
import uuid
from contextlib import closing

from learnstream.schemas.connection import KafkaSettings, RedisSettings
from tests.support import topics
from tests.support.processes import LEARNSTREAM, Process, run_cli
from tests.support.waiting import wait_until


class Installation:
    """`settings` are named as flags are, and reach every command through the environment."""

    def __init__(self, directory, **settings):
        self.directory = directory
        self.settings = {"prefix": f"test-{uuid.uuid4().hex[:12]}", **settings}
        self.processes = []

    @property
    def prefix(self):
        return self.settings["prefix"]

    @property
    def kafka(self):
        return self._group(KafkaSettings)

    @property
    def redis(self):
        return self._group(RedisSettings)

    @property
    def topics(self):
        return self.kafka.topics

    @property
    def env(self):
        return {f"LEARNSTREAM_{name.upper()}": str(value) for name, value in self.settings.items()}

    def run(self, *arguments, env=None, **options):
        return run_cli(*arguments, env=self.env | (env or {}), **options)

    def start(self, *arguments, env=None, launcher=LEARNSTREAM):
        stem = self.directory / f"{self.prefix}-{len(self.processes)}-{arguments[0]}"
        self.processes.append(Process([*launcher, *arguments], stem, self.env | (env or {})))
        return self.processes[-1]

    def start_worker(self, *arguments, **options):
        """Returns once the topics exist, or the worker has exited."""
        worker = self.start("worker", *arguments, **options)
        with self.admin() as admin:
            wait_until(
                lambda: set(self.topics) <= set(admin.list_topics()) or not worker.alive,
                lambda: f"the worker to create its topics:\n{worker.log}",
                every=0.2,
            )
        return worker

    def admin(self):
        return topics.admin(self.kafka.client_options())

    def send(self, topic, values, **routing):
        return topics.send(self.kafka.client_options(), topic, values, **routing)

    def reader(self, topic):
        return closing(topics.TopicReader(self.kafka.client_options(), topic))

    def read(self, topic):
        """The topic's records, as kafka-python gives them."""
        with self.reader(topic) as reader:
            return reader.catch_up()

    def read_json(self, topic, at_least=0):
        """The topic's values, repeats included and tombstones left out, once there are enough."""
        with self.reader(topic) as reader:
            wait_until(
                lambda: sum(bool(record.value) for record in reader.catch_up()) >= at_least,
                lambda: f"{at_least} records on {topic}, not {len(reader.records)}\n{self.logs()}",
                every=0.2,
            )
            return [json.loads(record.value) for record in reader.records if record.value]

    def logs(self):
        return "\n".join(
            f"--- process {number}, exit status {process.poll()}\n{process.log[-3000:]}"
            for number, process in list(enumerate(self.processes))[-4:]
        )

    def kill_all(self):
        for process in self.processes:
            process.kill()

    def delete_topics(self):
        with self.admin() as admin:
            if own := [name for name in admin.list_topics() if name.startswith(self.prefix)]:
                admin.delete_topics(own)

    def _group(self, kind):
        return kind(**{key: self.settings[key] for key in self.settings.keys() & kind.model_fields})
