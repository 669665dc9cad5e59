"""`python -m deploy.stack up|down|fetch`: Kafka and Redis on their usual loopback ports."""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from deploy.stack.kafka import Kafka, jars
from deploy.stack.redis import Redis
from deploy.stack.server import Server, StackError, docker_answers

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "build" / "stack"


def up(servers: list[Server]) -> None:
    if docker_answers():
        _compose("up", "--detach", "--wait", "kafka", "redis")
        return
    subprocess.run(["sh", ROOT / "deploy/require.sh", "java", "mvn", "redis-server"], check=True)
    for server in servers:
        if _running(server) is None:
            server.start(detached=True)
            (server.directory / "pid").write_text(str(server.process.pid))


def down(servers: list[Server]) -> None:
    for server in servers:
        if pid := _running(server):
            os.kill(pid, signal.SIGTERM)
    while any(map(_running, servers)):
        time.sleep(0.1)
    if docker_answers():
        _compose("down")


def _running(server: Server) -> int | None:
    """The id that `up` noted, unless the process has ended or the id now belongs to another."""
    noted = server.directory / "pid"
    if not noted.exists():
        return None
    pid = int(noted.read_text())
    listed = subprocess.run(
        ["ps", "-ww", "-o", "args=", "-p", str(pid)], capture_output=True, check=False
    )
    return pid if os.fsencode(server.directory) in listed.stdout else None


def _compose(*arguments: str) -> None:
    subprocess.run(["docker", "compose", *arguments], cwd=ROOT, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m deploy.stack", description=__doc__)
    parser.add_argument("action", choices=["up", "down", "fetch"], help="fetch only gets the jars")
    action = parser.parse_args().action
    kafka, redis = Kafka(DATA / "kafka", 9092), Redis(DATA / "redis", 6379)
    try:
        if action == "up":
            up([redis, kafka])
            print(f"Kafka is on {kafka.address} and Redis on {redis.url}.", file=sys.stderr)
        elif action == "fetch":
            jars()
        else:
            down([redis, kafka])
            print("Kafka and Redis are stopped; their data is kept.", file=sys.stderr)
    except StackError as error:
        sys.exit(f"error: {error}")
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)


if __name__ == "__main__":
    main()
