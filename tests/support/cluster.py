"""A Redis Cluster of three masters."""

from contextlib import ExitStack, contextmanager

import redis

from deploy.stack.redis import Redis
from deploy.stack.server import HOST, free_port
from tests.support.waiting import wait_until

_SLOTS = [(0, 5460), (5461, 10922), (10923, 16383)]


@contextmanager
def three_node_cluster(directory):
    """Yields the address of the first node."""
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
        yield nodes[0].url
