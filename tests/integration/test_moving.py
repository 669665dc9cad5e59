"""A move from a folder to a cluster and back, by the commands that an operator runs."""

import json
import time
from contextlib import contextmanager

import httpx

from deploy.stack.server import free_port
from tests.support.installation import Installation
from tests.support.waiting import wait_until

SECRET = "a secret that is long enough to sign tokens with"
COURSE = "/v1/courses/maths"


@contextmanager
def serving(host):
    """The gateway's address, and a function that calls it with a token."""
    server = host.start("serve", "--port", port := free_port())
    url = f"http://127.0.0.1:{port}"
    try:
        server.wait_for_log("Serving on")
        with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:

            def call(token, path, method="GET", **options):
                headers = {"Authorization": f"Bearer {token}"}
                return client.request(method, path, headers=headers, **options)

            yield url, call
    finally:
        server.stop()


def test_revocations_used_links_enrolments_and_a_changed_course_outlast_moves(install, tmp_path):
    cluster = install(token_secret=SECRET)
    first, last = (
        Installation(tmp_path, data=tmp_path / name, token_secret=SECRET) for name in "ab"
    )

    def token(role, *options):
        return first.run("token", role, "--course", "maths", *options).stdout.strip()

    def sign_in(url, link):
        return httpx.post(f"{url}/v1/session", content=link, timeout=120, trust_env=False)

    def export(host, name):
        (tmp_path / name).write_text(text := host.run("export").stdout)
        marks = [one for one in map(json.loads, text.splitlines()) if "revoked" in one]
        return tmp_path / name, sorted(marks, key=lambda one: one["id"])

    def assert_as_before(url, call):
        student = f"{COURSE}/students/s1"
        for ended in (lost, left):
            wait_until(lambda own=ended: call(own, student).status_code == 401, "a revocation")
        assert "already been used" in sign_in(url, link).text
        state = call(returned, student).json()
        assert (state["group"], [*state["skills"]]) == ("7b", ["divide"])
        assert call(server, COURSE).json() == course

    server, lost = token("server"), token("player", "--student", "s1")
    left, link = (token("teacher", "--group", "7b", "--holder", name) for name in ("lee", "kim"))
    events = [
        {"type": "response", "event_id": "e1", "group": "7a", "item": "q1", "correct": True},
        {"type": "enrol", "event_id": "m1", "group": "7b"},
    ]
    events = [one | {"course": "maths", "student_id": "s1"} for one in events]
    with serving(first) as (url, call):
        call(server, COURSE, "PUT", json={"items": [{"item": "q1", "skills": ["add"]}]})
        call(server, "/v1/events", "POST", json=events).raise_for_status()
        items = [{"item": "q1", "skills": ["divide"]}, {"item": "q2", "retired": True}]
        call(server, COURSE, "PUT", json={"items": items}).raise_for_status()
        course = call(server, COURSE).json()
        sign_in(url, link).raise_for_status()
        for one in (lost, left):
            call(one, f"{COURSE}/students/s1").raise_for_status()
        first.run("token", "revoke", lost)
        first.run("token", "revoke", "--holder", "lee")
        revoked_at = time.time()
        wait_until(lambda: time.time() > revoked_at + 1, "a later second")
        returned = token("teacher", "--group", "7b", "--holder", "lee")
        assert_as_before(url, call)
    file, marks = export(first, "first.jsonl")
    assert len(marks) == 4
    assert '"revoked"' not in first.run("export", "--student", "s1").stdout

    cluster.wait_until_ready(cluster.start("worker", "--http-port", 0, "--partitions", 2))
    assert "Took over 4 marks of revoked tokens" in cluster.run("publish", file).stderr
    cluster.settle()
    wait_until(cluster.caught_up, cluster.logs)
    with serving(cluster) as gateway:
        assert_as_before(*gateway)
    file, moved = export(cluster, "second.jsonl")
    assert moved == marks

    with serving(last) as (url, call):
        assert call(server, "/v1/marks", "POST", json=marks).status_code == 403
        for _ in range(2):
            last.run("publish", file, "--gateway", url)
        assert_as_before(url, call)
    assert export(last, "third.jsonl")[1] == marks
