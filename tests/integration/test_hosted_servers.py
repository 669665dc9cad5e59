"""The worker on servers as they are rented: with settings hidden, refused or lacking."""

import json
import socket

import pytest
import redis

from deploy.stack.redis import Redis
from deploy.stack.server import HOST, free_port
from learnstream.broker import admin as broker_admin
from learnstream.hosts.cluster.redis.client import RedisClient
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.errors import OperationError
from tests.agents.helpers import play, serve
from tests.engine.helpers import answers
from tests.support.proxy import OldManagedKafka, Proxy
from tests.support.waiting import wait_until


def client_of(url, **settings):
    return RedisClient(RedisSettings(redis=url, **settings))


def sequence_numbers(stack):
    return sorted({one["seq"] for one in stack.read_json(stack.topics.predictions)})


@pytest.mark.parametrize("policy", ["volatile-lru", "volatile-ttl"])
def test_a_policy_that_evicts_only_expiring_keys_is_accepted(private_redis, policy):
    redis.Redis.from_url(private_redis.url).config_set("maxmemory-policy", policy)
    assert client_of(private_redis.url).check_no_eviction() == []


def test_a_user_without_info_is_served_with_a_warning_and_no_key_expires(install, private_redis):
    server = redis.Redis.from_url(private_redis.url)
    server.execute_command("ACL SETUSER worker on >secret ~* +@all -@dangerous")
    stack = install(redis=private_redis.url.replace("//", "//worker:secret@"))
    worker = serve(stack)
    play(stack, answers("101"))
    assert sequence_numbers(stack) == [1, 2, 3]
    assert "does not show its maxmemory-policy" in worker.log
    assert server.info("keyspace")["db0"]["expires"] == 0


def test_a_policy_that_info_leaves_out_is_a_note(private_redis):
    class Hiding(Proxy):
        def replies(self, source, asked):
            pieces = super().replies(source, asked)
            return (piece.replace(b"maxmemory_policy", b"something_hidden") for piece in pieces)

    with Hiding((HOST, private_redis.port)) as proxy:
        (note,) = client_of(f"redis://{HOST}:{proxy.port}").check_no_eviction()
    assert "allkeys" in note


def test_a_dead_replica_of_a_cluster_does_not_matter(tmp_path):
    buses = [free_port(), free_port()]
    primary, replica = (
        Redis(tmp_path / str(bus), options={"cluster-enabled": "yes", "cluster-port": str(bus)})
        for bus in buses
    )
    with primary, replica:
        first, second = (redis.Redis.from_url(node.url) for node in (primary, replica))
        first.config_set("repl-diskless-sync-delay", 0)
        first.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
        second.execute_command("CLUSTER MEET", HOST, primary.port, buses[0])
        name = first.execute_command("CLUSTER", "MYID")
        wait_until(lambda: name in second.execute_command("CLUSTER", "NODES"), "the nodes to meet")
        second.execute_command("CLUSTER", "REPLICATE", name)
        wait_until(lambda: first.cluster("INFO")["cluster_state"] == "ok", "the cluster to form")
        first.set("key", "a write lets the replica be listed")
        wait_until(lambda: len(first.execute_command("CLUSTER", "SLOTS")[0]) == 4, "the replica")
        client = client_of(primary.url, redis_cluster=True)
        assert client.check_no_eviction() == []
        replica.kill()
        assert client.check_no_eviction() == []
        first.config_set("maxmemory-policy", "allkeys-lru")
        with pytest.raises(OperationError, match="allkeys-lru"):
            client.check_no_eviction()


def test_after_a_failover_the_worker_finds_the_new_primary(install, private_redis, tmp_path):
    with Redis(tmp_path / "second") as second, Proxy((HOST, private_redis.port)) as endpoint:
        stack = install(redis=f"redis://{HOST}:{endpoint.port}")
        worker, events = serve(stack, "--patience", 30), answers("101101")
        play(stack, events[:3])
        # As a provider does it: the name moves, and the old primary keeps its connections.
        endpoint.target = (HOST, second.port)
        redis.Redis.from_url(private_redis.url).replicaof(HOST, second.port)
        play(stack, events[3:])
        assert sequence_numbers(stack) == [1, 2, 3, 4, 5, 6]
        assert worker.alive


def test_a_kafka_without_topic_ids_that_refuses_configs_is_served_with_warnings(
    install, kafka_address
):
    with OldManagedKafka(kafka_address, ["segment.ms", "max.compaction.lag.ms"]) as managed:
        stack, events = install(kafka=managed.address), answers("101101")
        worker = serve(stack)
        play(stack, events[:3])
        assert worker.stop() == 0
        serve(stack)
        play(stack, events[3:])
        assert len(stack.read(stack.topics.predictions)) == 6
        notes = json.loads(stack.run("status", "--json").stdout)["notes"]
        for said in worker.log, " ".join(notes):
            assert "no topic ids" in said
            assert "stays on Kafka's disks" in said
        stack.kill_all()
        stack.delete_topics()


def test_a_broker_that_says_nothing_is_called_frozen(monkeypatch):
    monkeypatch.setattr(broker_admin, "CONNECT_SECONDS", 0.5)
    with socket.create_server((HOST, 0)) as silent, pytest.raises(OperationError) as failure:
        broker_admin.Admin(KafkaSettings(kafka=f"{HOST}:{silent.getsockname()[1]}", kafka_tls=True))
    assert "frozen" in str(failure.value)
    assert "TLS" not in str(failure.value)
