"""What only the cluster host does. What both do is in the contract."""

import asyncio
import re
import threading

import pytest

from learnstream.client import Publisher, Subscriber
from learnstream.engine.engine import Engine
from learnstream.hosts.cluster.host import ClusterHost
from learnstream.hosts.cluster.kafka.topics import TopicAdmin
from learnstream.hosts.cluster.state_reader import OtherEngineError, StateReader
from learnstream.hosts.opening import Cluster
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.settings import PolicySettings
from tests.agents.helpers import compacted
from tests.hosts.hosts import MASTERY, OPTIONS, dated, opened
from tests.support.waiting import wait_until
from tests.web.gateways import Caller, answer, answers, serving


def host_of(installation, engine=None, wait_seconds=100):
    return ClusterHost(engine or Engine(), installation.kafka, installation.redis, wait_seconds)


def before_reading_what_a_post_left(monkeypatch, act):
    def aftermath(reader, events, **room):
        if not room:
            act(reader)
        return read(reader, events, **room)

    read = StateReader.aftermath
    monkeypatch.setattr(StateReader, "aftermath", aftermath)


def test_an_event_is_pending_while_no_worker_answers_and_a_retry_gets_its_state(
    frozen_cluster, frozen_engine, course
):
    event, worker = answer(), frozen_cluster.processes[0]
    with (
        serving(host_of(frozen_cluster, frozen_engine, 0.2)) as address,
        Caller(address, course) as api,
    ):
        worker.freeze()
        try:
            assert api.statuses([event, event]) == ["pending"] * 2
        finally:
            worker.thaw()
        wait_until(lambda: api.student("s1").is_success)
        (result,) = api.publish(event)
    assert (result["status"], result["state"]["seq"]) == ("duplicate", 1)


def test_a_post_is_applied_though_a_derivation_comes_before_its_students_are_read(
    frozen_cluster, frozen_engine, course, monkeypatch
):
    def until_derived(reader):
        wait_until(lambda: reader.states([(course, "s1")])[0].generation == 2, "the derivation")

    before_reading_what_a_post_left(monkeypatch, until_derived)
    with opened(Cluster(frozen_cluster.kafka, frozen_cluster.redis, 60), frozen_engine) as host:
        outcomes = host.post([*dated(MASTERY, first_hour=1), *dated("1")], course)
    assert "pending" not in outcomes
    assert [one.reason for own in outcomes for one in own if one.type == "decision"] == ["mastered"]


def test_a_post_waits_for_states_that_cannot_be_read_for_a_moment(
    frozen_cluster, frozen_engine, course, monkeypatch
):
    failures = [OperationError("being restored")] * 2

    def fail_at_first(_):
        if failures:
            raise failures.pop()

    before_reading_what_a_post_left(monkeypatch, fail_at_first)
    with opened(Cluster(frozen_cluster.kafka, frozen_cluster.redis, 60), frozen_engine) as host:
        ((prediction,),) = host.post(answers("1"), course)
    assert (prediction.seq, failures) == (1, [])


def test_a_partition_that_is_yet_to_switch_fails_no_read_of_another(
    frozen_cluster, frozen_engine, course, monkeypatch
):
    def states(reader, keys):
        if (course, "behind") in keys:
            raise OtherEngineError(reader.serving)
        return read(reader, keys)

    async def read_together():
        reads = (host.plain.student((course, one)) for one in ("behind", "s1"))
        return await asyncio.gather(*reads, return_exceptions=True)

    read = StateReader.states
    monkeypatch.setattr(StateReader, "states", states)
    with opened(Cluster(frozen_cluster.kafka, frozen_cluster.redis, 60), frozen_engine) as host:
        host.post(answers("1"), course)
        behind, switched = host.portal.call(read_together)
    assert isinstance(behind, OtherEngineError) and switched.state.seq == 1


def test_the_command_fronts_the_cluster_when_it_is_given_kafka(frozen_cluster, course, tmp_path):
    server = frozen_cluster.start("serve", *OPTIONS, "--port", "0", "--data", tmp_path / "unused")
    server.wait_for_log("/docs")
    with Caller(re.search(r"http://\S+", server.log)[0], course) as api:
        event = answer("private-name")
        wait_until(lambda: api.statuses(event) == ["duplicate"])
    assert (server.stop(), (tmp_path / "unused").exists()) == (0, False)
    assert "private-name" not in server.log


def test_a_gateway_with_other_options_serves_with_the_journals_and_says_so(
    frozen_cluster, frozen_engine, caplog
):
    other = host_of(frozen_cluster, Engine(policy=PolicySettings(policy="streak")))
    with serving(other):
        assert other.engine.describe() == frozen_engine.describe()
    assert "--policy is calibrated, not streak" in caplog.text


def test_events_wait_in_kafka_without_redis_and_a_listener_learns_of_a_rebuild(
    install, private_redis
):
    stack = install(redis=private_redis.url)
    stack.wait_until_ready(stack.start_worker("--partitions", "1"))
    with serving(host_of(stack, wait_seconds=0.2)) as address, Caller(address) as api:
        private_redis.stop()
        assert api.statuses(answers("0" * 10)) == ["pending"] * 10
        assert (api.student("s1").status_code, api.get("/readyz").status_code) == (503, 200)
        private_redis.start()
        wait_until(lambda: api.student("s1").is_success)
        with api.decisions() as stream:
            assert stream.take(1) == [("s1", "slope", "wheel_spinning")]

        stack.run("rebuild", "--policy", "streak", "--streak", "20")
        assert api.student("s1").json()["skills"]["slope"]["reason"] is None
        assert api.get("/readyz").is_success

    strict = host_of(stack, Engine(policy=PolicySettings(policy="streak", streak=20)))
    missed = stream.last_id
    with serving(strict) as address, Caller(address) as api, api.decisions(missed) as stream:
        assert stream.take(1) == [("s1", "slope", None)]


def test_the_workers_course_and_table_of_items_mislead_no_sender(stack, tmp_path):
    table = tmp_path / "skills.csv"
    table.write_text("item,skills\np12,slope\n")
    options = ("--partitions", "1", "--course", "maths", "--item-skills", table)
    stack.wait_until_ready(stack.start_worker(*options))
    event = answer(skills=(), item="p12", course="default")
    with serving(host_of(stack)) as address, Caller(address) as api:
        assert api.statuses(event) == ["applied"]
        assert api.student("s1").json()["skills"]["slope"]["attempts"] == 1
    with Subscriber(stack.kafka) as subscriber, Publisher(stack.kafka) as publisher:
        publisher.publish(other := event | {"values": {"b": 2, "a": 1}})
        with pytest.raises(InputError, match="other content"):
            subscriber.wait_for(other, timeout=100)


def test_an_interrupted_erasure_of_a_group_is_finished_by_running_it_again(
    frozen_cluster, frozen_engine, course, run, monkeypatch
):
    stack = frozen_cluster
    command = ["erase", "--group", course, "--kafka", stack.kafka.kafka, "--prefix", stack.prefix]
    command += ["--redis", stack.redis.redis]
    with opened(Cluster(stack.kafka, stack.redis, 100), frozen_engine) as host:
        host.post(answers(MASTERY, "leaver", group=course), course)

    def held():
        topics = stack.topics.journal, stack.topics.decisions
        return ["leaver" in str(compacted(stack, topic)) for topic in topics]

    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("learnstream.hosts.cluster.erase._send_tombstones", None)
        run(*command)
    assert held()[0]
    with pytest.raises(InputError, match="erased nobody"):
        run(*command)
    assert held() == [False, False]


def test_a_gateway_is_unready_while_kafka_does_not_answer(
    frozen_cluster, frozen_engine, monkeypatch
):
    monkeypatch.setattr("learnstream.hosts.cluster.host._READY_SECONDS", 0.1)
    answered, asked = threading.Event(), []
    with serving(host_of(frozen_cluster, frozen_engine)) as address, Caller(address) as api:
        monkeypatch.setattr(TopicAdmin, "ends", lambda *_: asked.append(1) or answered.wait(30))
        assert ([api.get("/readyz").status_code for _ in range(3)], asked) == ([503] * 3, [1])
        answered.set()
        wait_until(lambda: api.get("/readyz").is_success)
