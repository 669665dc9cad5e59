"""Putting what release 0.2.0 stored back in place, and asking a gateway about it."""

import json
import lzma
import re
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import redis
from kafka import KafkaProducer, OffsetAndMetadata

from tests.support.comparing import json_lines
from tests.support.processes import LEARNSTREAM, Process
from tests.support.waiting import wait_until

FIXTURES = Path(__file__).parent / "fixtures"
BUNDLE = FIXTURES / "bundle"
ITEMS = ("--item-skills", FIXTURES / "items.csv")
OPTIONS = ("--model", BUNDLE, "--model", "starter", "--attempt-limit", 14, *ITEMS)
MODELS = {"default": "starter", "science": BUNDLE}
STUDENTS = ("ann", "ben", "cal", "dee", "eve", "fay", "gus", "hal", "kim", "lee")
GROUPS = ("7a", "7b")
WORKER = ("--partitions", 2, "--http-port", 0, *OPTIONS)

AT = {"at": "2026-01-20T09:00:00Z"}
_CANDIDATES = [
    {"item": "microbes 1", "skills": ["microbes"]},
    {"item": "unseen", "skills": ["food webs", "unseen"]},
]


def unpacked(name):
    return lzma.decompress((FIXTURES / f"{name}.xz").read_bytes())


def recorded(name):
    return json.loads(unpacked(f"{name}.json"))


def install_folder(folder):
    folder.mkdir()
    (folder / "learnstream.sqlite").write_bytes(unpacked("learnstream.sqlite"))
    return folder


def install_cluster(stack, with_offsets=True):
    """The topics, the workers' offsets and Redis, under this installation's names and topic ids."""
    stored, ids = recorded("cluster"), {}
    with stack.admin() as admin, closing(KafkaProducer(**stack.client_options)) as producer:
        for role, records in stored["topics"].items():
            topic = getattr(stack.topics, role)
            wanted = {"num_partitions": 2, "configs": {"cleanup.policy": "compact"}}
            admin.create_topics({topic: wanted}, wait_for_metadata=True)
            ids[role] = str(admin.describe_topics([topic])[0]["topic_id"])
            for partition, timestamp, key, value in records:
                key, value = _bytes(key), _bytes(value)
                producer.send(topic, value, key, partition=partition, timestamp_ms=timestamp)
        producer.flush()
        ends = stack.ends(admin, stack.topics.journal)
        offsets = {at: OffsetAndMetadata(end, ids["journal"], -1) for at, end in ends.items()}
        if with_offsets:
            admin.alter_group_offsets(f"{stack.prefix}.workers", offsets)
    with redis.Redis.from_url(stack.redis.redis) as server:
        for command, key, *values in stored["redis"]:
            if key.endswith(":head"):
                for role, topic_id in ids.items():
                    values = [value.replace(f"ID-OF-{role}", topic_id) for value in values]
            key = key.replace("PREFIX", stack.prefix)
            server.execute_command(command, _bytes(key), *map(_bytes, values))


def _bytes(text):
    return text and text.encode("latin-1")


@contextmanager
def gateway(logs, *options, env=None):
    """A client of `learnstream serve`."""
    process = Process([*LEARNSTREAM, "serve", "--port", 0, *options], logs / "serve", env)
    try:
        process.wait_for_log("Serving on")
        address = re.search(r"Serving on (\S+)", process.log)[1]
        with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
            yield client
    finally:
        process.stop()


def students(client):
    """Each student's status and predictions, at one fixed time."""
    found = {}
    for course in MODELS:
        for student in STUDENTS:
            path = f"/v1/courses/{course}/students/{student}"
            replies = {
                "status": client.get(path, params=AT),
                "predict": client.post(f"{path}/predict", params=AT, json=_CANDIDATES),
            }
            found[f"{course} {student}"] = {
                name: reply.json() if reply.is_success else reply.status_code
                for name, reply in replies.items()
            }
    return found


def decisions(client):
    """The current decisions, as each group's stream begins with them."""
    found = {}
    for course in MODELS:
        for group in GROUPS:
            path = f"/v1/courses/{course}/decisions"
            with client.stream("GET", path, params={"group": group}) as reply:
                for line in reply.raise_for_status().iter_lines():
                    if line == "event: current":
                        break
                    if line.startswith("data: {"):
                        one = json.loads(line.removeprefix("data: "))
                        found[f"{course} {group} {one['student_id']} {one['skill']}"] = one
    return found


def exported(run):
    """The export's events and plain marks by student, whose order is not promised."""
    found = {}
    for line in json_lines(run("export").stdout):
        if "options" in line or "content" in line:
            continue
        name = line.get("student") or f"{line.get('course', 'default')} {line['student_id']}"
        found.setdefault(name, []).append(line)
    return found


def wait_until_settled(run):
    def is_settled():
        return json.loads(run("status", "--json", exits=None).stdout or "{}").get("caught_up")

    wait_until(is_settled, "every student to be settled", every=0.2)


def play(client, events):
    """Each event's status. Reading its student waits for any derivation that it causes."""
    results = []
    for event in events:
        results += client.post("/v1/events", json=event).raise_for_status().json()["results"]
        client.get(f"/v1/courses/{event['course']}/students/{event['student_id']}")
    return [one["status"] for one in results]
