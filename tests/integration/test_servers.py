"""The servers that the other tests stand on are real, and behave as those tests assume."""

import pytest
import redis

from deploy.stack.redis import Redis
from deploy.stack.server import StackError


def test_records_sent_to_the_broker_are_read_back_in_order(stack):
    with stack.admin() as admin:
        admin.create_topics({stack.topics.gameplay: {"num_partitions": 3}})
    stack.send(stack.topics.gameplay, [b"1", b"2", b"3"], key=lambda value: b"one key")
    assert stack.read_json(stack.topics.gameplay) == [1, 2, 3]


def test_redis_keeps_its_data_when_stopped_and_never_evicts(private_redis):
    client = redis.Redis.from_url(private_redis.url)
    client.set("kept", 1)
    private_redis.stop()
    private_redis.start()
    assert redis.Redis.from_url(private_redis.url).get("kept") == b"1"
    assert client.config_get("maxmemory-policy") == {"maxmemory-policy": "noeviction"}


def test_redis_takes_over_an_earlier_releases_append_only_file_and_removes_it(tmp_path):
    with Redis(tmp_path, options={"appendonly": "yes", "save": ""}) as earlier:
        redis.Redis.from_url(earlier.url).set("kept", 1)
    with Redis(tmp_path) as server:
        assert redis.Redis.from_url(server.url).get("kept") == b"1"
    assert not (tmp_path / "appendonlydir").exists()


def test_a_port_in_use_is_named(private_redis, tmp_path):
    with pytest.raises(StackError, match=f"already listens on 127.0.0.1:{private_redis.port}"):
        Redis(tmp_path / "second", private_redis.port).start()


def test_a_missing_program_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(StackError, match="redis-server is not on the PATH"):
        Redis(tmp_path).start()


def test_the_cluster_spreads_keys_over_three_nodes(redis_cluster_url):
    cluster = redis.RedisCluster.from_url(redis_cluster_url)
    assert len({cluster.get_node_from_key(str(key)).port for key in range(50)}) == 3
