"""A Redis Cluster of three masters, and the moving of its slots."""

import time
from contextlib import ExitStack, contextmanager

import redis

from deploy.stack.redis import Redis
from deploy.stack.server import HOST, free_port
from tests.support.waiting import wait_until

_SLOTS = [(0, 5460), (5461, 10922), (10923, 16383)]


@contextmanager
def three_node_cluster(directory):
    """Yields the running nodes."""
    with ExitStack() as running:
        nodes, clients = [], []
        buses = [free_port() for _ in _SLOTS]
        for number, slots in enumerate(_SLOTS):
            options = {"cluster-enabled": "yes", "cluster-port": str(buses[number])}
            nodes.append(running.enter_context(Redis(directory / str(number), options=options)))
            client = running.enter_context(redis.Redis.from_url(nodes[-1].url))
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            client.execute_command("CLUSTER", "MEET", HOST, nodes[0].port, buses[0])
            clients.append(client)
        wait_until(
            lambda: all(client.cluster("INFO")["cluster_state"] == "ok" for client in clients),
            "the cluster to form",
        )
        yield nodes


class SlotMove:
    """The move of one key's slot to another master, in the steps that `redis-cli` takes."""

    def __init__(self, url, key):
        with redis.Redis.from_url(url) as first:
            self._slot = first.execute_command("CLUSTER", "KEYSLOT", key)
            nodes = first.cluster("NODES")
        owns = {
            address: any(int(run[0]) <= self._slot <= int(run[-1]) for run in node["slots"])
            for address, node in nodes.items()
        }
        source, target, *_ = addresses = sorted(nodes, key=lambda address: not owns[address])
        self._clients = [redis.Redis.from_url(f"redis://{address}") for address in addresses]
        self._source, self._target, *_ = self._clients
        self._target_id, self._target_address = nodes[target]["node_id"], target.split(":")
        self._set(self._target, "IMPORTING", nodes[source]["node_id"])
        self._set(self._source, "MIGRATING", self._target_id)

    def keys_left(self):
        return self._source.execute_command("CLUSTER", "GETKEYSINSLOT", self._slot, 1_000_000)

    def move(self, keys):
        if keys:
            self._source.migrate(*self._target_address, keys, 0, 10_000)

    def finish(self, pause=0.0):
        """Move the keys that are left, ten at a time, and hand the slot over."""
        while keys := self.keys_left():
            for start in range(0, len(keys), 10):
                self.move(keys[start : start + 10])
                time.sleep(pause)
        for client in (self._target, self._source, *self._clients[2:]):
            self._set(client, "NODE", self._target_id)
        for client in self._clients:
            client.close()

    def _set(self, client, *state):
        client.execute_command("CLUSTER", "SETSLOT", self._slot, *state)


def move_slot(url, key, pause=0.01):
    """Move the slot of a key, such as `{PREFIX:0}:head`, while others use it."""
    SlotMove(url, key).finish(pause)
