"""Workers and gateways serve with the journal's models, and follow a rebuild as they run."""

import json
import random
from contextlib import contextmanager
from dataclasses import replace

import pytest

from learnstream.engine.engine import Engine
from learnstream.hosts.cluster import journal
from learnstream.hosts.opening import Cluster, open_host
from learnstream.schemas.settings import EngineSettings
from tests.agents.helpers import (
    assert_equals_journal,
    compacted,
    serve,
    view,
    wait_until_caught_up,
    wipe,
)
from tests.engine.helpers import bkt_bundle
from tests.hosts.hosts import opened
from tests.support.waiting import wait_until
from tests.web.gateways import Caller, answers, serving

BULK = 3_000_000


def bundle(course, bulk=0):
    """`bulk` is in bytes, and makes it too large for one record."""
    notes = {"notes": random.Random(1).randbytes(bulk // 2).hex()}
    return replace(bkt_bundle(0.2, 0.1, 0.2, 0.1), course=course, provenance=notes)


def engine(*bundles, **settings):
    return Engine(bundles, policy=EngineSettings(**settings))


def rebuild(where, to, drop_courses=False):
    with opened(where) as operator:
        operator.switch_to(to, drop_courses)


@contextmanager
def gateway(where):
    """One that is given no options."""
    host = open_host(where, Engine())
    with serving(host) as address, Caller(address) as api:
        yield host, api


def bundle_bytes(stack):
    kept = compacted(stack, stack.topics.journal).values()
    return sum(len(value) for value in kept if value.startswith(journal.SNAPSHOT_PART))


def test_a_cluster_follows_a_rebuild_and_needs_no_options_after_a_wiped_redis(stack):
    where, worker = Cluster(stack.kafka, stack.redis, 100), serve(stack)
    new = engine(bundle("default", BULK), policy="default=streak", streak=2)
    model = new.course("default").id
    with gateway(where) as (_, api), api.decisions() as stream:
        api.publish(answers("0" * 10))
        assert stream.take(1) == [("s1", "slope", "wheel_spinning")]
        rebuild(where, new)
        assert api.student("s1").json()["model"] == model
        assert api.overview().is_success and api.trajectory("s1").is_success
        assert stream.take(1) == [("s1", "slope", None)]
        api.publish(answers("11"))
        stop = next(iter(stream))
        assert (stop["reason"], stop["policy"], stop["model"]) == ("mastered", "streak", model)
    stack.settle()
    states = view(stack).everyone()
    assert worker.stop() == 0

    wipe(stack)
    serve(stack)
    wait_until_caught_up(stack)
    assert view(stack).everyone() == states
    assert_equals_journal(stack, new, outputs=False)
    with gateway(where) as (host, api):
        assert host.engine.describe() == new.describe()
        assert api.student("s1").json()["skills"]["slope"]["reason"] == "mastered"


def test_a_bundle_is_stored_once_and_only_while_it_serves(stack):
    where, large = Cluster(stack.kafka, stack.redis, 100), bundle("default", BULK)
    serve(stack)
    rebuild(where, engine(large))
    rebuild(where, engine(large, bundle("art"), policy="art=streak"))
    appended = sum(len(one.value or b"") for one in stack.read(stack.topics.journal))
    assert BULK < bundle_bytes(stack) < appended < 1.2 * BULK
    with gateway(where) as (host, _):
        assert host.engine.course("default").bundle.provenance == large.provenance
    rebuild(where, engine(bundle("art")))
    assert bundle_bytes(stack) < 0.1 * BULK
    with gateway(where) as (host, _):
        assert [*host.engine.courses] == ["art"]


def test_a_gateway_that_only_takes_events_learns_of_a_new_course(stack):
    where = Cluster(stack.kafka, stack.redis, 100)
    serve(stack)
    rebuild(where, engine(bundle("maths")))
    with gateway(where) as (_, api):
        assert api.statuses(answers("1")) == ["rejected"]
        rebuild(where, engine(bundle("maths"), bundle("default")))
        wait_until(lambda: api.statuses(answers("1")) == ["applied"], "the course to be served")


@pytest.mark.parametrize("kind", ["folder", "cluster"])
def test_a_rebuild_in_the_middle_of_a_request_mixes_no_engines(install, tmp_path, kind):
    where = tmp_path
    if kind == "cluster":
        serve(stack := install())
        where = Cluster(stack.kafka, stack.redis, 100)
    with gateway(where) as (host, api):
        api.publish(answers("001"))
        student, apply = host.student, host.apply

        def rebuild_after_the_next_read(new):
            async def read(key):
                host.student = student
                found = await student(key)
                rebuild(where, new)
                await student(key)  # As another request would.
                return found

            host.student = read

        rebuild_after_the_next_read(engine(bundle("default")))
        during, after = (api.predict("s1", [{"skills": ["slope"]}]) for _ in range(2))
        assert during.is_success and during.json() == after.json()

        rebuild_after_the_next_read(engine(bundle("default"), attempt_limit=2))
        status = api.student("s1").json()
        assert (status["generation"], status["skills"]["slope"]["reason"]) == (3, "limit")

        rebuild_after_the_next_read(engine(bundle("default")))
        assert api.trajectory("s1").headers["etag"].startswith('W/"4-')

        async def apply_and_rebuild(events):
            outcomes = await apply(events)
            rebuild(where, engine(bundle("default"), attempt_limit=2))
            await student(("default", "s1"))
            return outcomes

        host.apply, choice = apply_and_rebuild, {"candidates": [{"item": "q", "skills": ["slope"]}]}
        query = {"next": True, "choice": json.dumps(choice)}
        during = api.post("/v1/events", params=query, json=answers("0")).json()["next"]
        assert during == api.next("s1", choice).json() and "set aside" in during["why"]
