"""One learnstream on real servers, under a prefix of its own."""

import json
import uuid
from contextlib import closing

from kafka import TopicPartition
from kafka.admin import OffsetSpec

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
    def client_options(self):
        # By default, kafka-python waits up to 30 s before it tries a restarted broker again.
        return self.kafka.client_options() | {"reconnect_backoff_max_ms": 500}

    @property
    def topics(self):
        return self.kafka.topics

    @property
    def env(self):
        # On a busy machine, a post could be left pending after the usual three seconds.
        settings = {"wait_seconds": 100} | self.settings
        return {f"LEARNSTREAM_{name.upper()}": str(value) for name, value in settings.items()}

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
            )
        return worker

    def wait_until_ready(self, *workers):
        for worker in workers:
            worker.wait_for_log("Ready")

    def caught_up(self):
        """Whether all the input is in the journal and all the journal is in Redis."""
        return json.loads(self.run("status", "--json", exits=None).stdout or "{}").get("caught_up")

    def settle(self):
        """Wait until every event that Kafka holds is applied, and its outputs are delivered."""
        inputs_first = [self.topics.gameplay, self.topics.responses, self.topics.journal]

        def settled():
            working = not self.processes or any(process.alive for process in self.processes)
            done = self.has_read(*inputs_first)
            assert done or working, f"no worker is left\n{self.logs()}"
            return done

        wait_until(
            settled, lambda: f"the workers to catch up\n{self.logs()}", seconds=300, every=0.15
        )

    def has_read(self, *names):
        """Whether the workers' group is at the end of these topics, as lag tools see it."""
        with self.admin() as admin:

            def at_end(name):
                ends = {at: end for at, end in self.ends(admin, name).items() if end}
                return self.committed(admin, name) == ends

            return topics.unless_kafka_is_busy(lambda: all(map(at_end, names)))

    def committed(self, admin, topic):
        (offsets,) = admin.list_group_offsets(f"{self.prefix}.workers").values()
        return {
            at: one.offset for at, one in offsets.items() if at.topic == topic and one.offset > 0
        }

    def ends(self, admin, topic):
        (described,) = admin.describe_topics([topic])
        partitions = [
            TopicPartition(topic, number) for number in range(len(described["partitions"]))
        ]
        found = admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.LATEST))
        return {at: one.offset for at, one in found.items()}

    def recreate(self, topic, partitions, configs=None):
        with self.admin() as admin:
            admin.delete_topics([topic])
            wait_until(lambda: topic not in admin.list_topics(), f"{topic} to go")
            wanted = {"num_partitions": partitions, "configs": configs or {}}
            admin.create_topics({topic: wanted}, wait_for_metadata=True)

    def admin(self):
        return topics.admin(self.client_options)

    def send(self, topic, values, **routing):
        return topics.send(self.client_options, topic, values, **routing)

    def reader(self, topic):
        return closing(topics.TopicReader(self.client_options, topic))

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
