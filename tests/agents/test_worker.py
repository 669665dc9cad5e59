"""Starting, watching and stopping workers."""

import json
import re

import pytest
import redis
from kafka.admin import ConfigResource

from learnstream.engine.engine import Engine
from tests.agents.helpers import SMALL, exported, get, metric, patched, play, serve, wipe
from tests.engine.helpers import answers, outcomes
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("frozen")


def test_two_workers_with_default_settings_share_the_work_and_stop_cleanly(stack):
    workers = [stack.start("worker"), stack.start("worker")]
    stack.wait_until_ready(*workers)
    wait_until(lambda: [metric(one, "partitions") for one in workers] == [4, 4], stack.logs)
    assert len({re.search(r"http://127\.0\.0\.1:\d+", one.log)[0] for one in workers}) == 2

    events = [one for who in range(40) for one in answers("1011", student_id=f"private-{who}")]
    play(stack, events)
    assert all(metric(worker, "events_total") for worker in workers)
    total = lambda name, **labels: sum(metric(one, name, **labels) for one in workers)  # noqa: E731
    predicted = sum(
        one.prediction.response.predicted for one in outcomes(Engine(learn=False), events)
    )
    assert total("events_total", type="response") == total("intake_records_total") == 160
    assert total("calibration_answers_total") == total("unknown_total", kind="skill") == 160
    assert total("calibration_correct_total") == 120
    assert total("calibration_predicted_total") == pytest.approx(predicted)
    assert total("decisions_total") == len(stack.read(stack.topics.decisions))
    assert total("latency_seconds_count")
    wait_until(lambda: total("lag_records") == 0, "no lag")
    assert [get(workers[0], path)[0] for path in ("/healthz", "/readyz", "/")] == [200, 200, 404]
    assert not any("private" in get(one, "/metrics")[1] + one.log for one in workers)

    status = json.loads(stack.run("status", "--json").stdout)
    assert (status["workers"], status["students"], status["problems"]) == (2, {"default": 40}, [])
    assert workers[0].stop() == 0
    play(stack, answers("1"))
    assert workers[1].stop() == 0
    assert len(stack.read(stack.topics.predictions)) == 161
    shown = stack.run("status").stdout
    assert "starter bundle" in shown
    assert "no worker is running" in shown


def test_a_worker_that_compiles_says_so_and_has_its_port_and_topics(stack, tmp_path):
    done = tmp_path / "compiled"
    slow = f"""
import os, time
from learnstream.engine.engine import Engine
def warm_up(_):
    while not os.path.exists({str(done)!r}):
        time.sleep(0.05)
Engine.warm_up = warm_up
"""
    worker = stack.start_worker(*SMALL, launcher=patched(slow))
    worker.wait_for_log("they are compiled")
    assert [get(worker, path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    done.touch()
    play(stack, answers("1"))
    assert len(stack.read(stack.topics.predictions)) == 1


def test_a_worker_is_not_ready_while_redis_is_away_and_stops_if_it_evicts(install, private_redis):
    stack = install(redis=private_redis.url)
    worker = serve(stack)
    private_redis.kill()
    wait_until(lambda: get(worker, "/readyz")[0] == 503, "/readyz to fail")
    assert "Redis" in get(worker, "/readyz")[1]
    assert get(worker, "/healthz")[0] == 200
    private_redis.start()
    wait_until(lambda: get(worker, "/readyz")[0] == 200, "/readyz to pass")

    redis.Redis.from_url(private_redis.url).config_set("maxmemory-policy", "allkeys-lru")
    assert worker.exit_status() == 1
    assert "noeviction" in worker.log


@pytest.mark.parametrize("cleanup", ["delete", "compact,delete"])
def test_a_journal_that_expires_is_refused(stack, cleanup):
    with stack.admin() as admin:
        wanted = {"num_partitions": 2, "configs": {"cleanup.policy": cleanup}}
        admin.create_topics({stack.topics.journal: wanted}, wait_for_metadata=True)
    assert "set cleanup.policy=compact" in stack.run("worker", *SMALL, exits=1).stderr


def test_a_journal_with_added_partitions_is_refused_even_by_an_empty_redis(stack):
    worker = serve(stack)
    play(stack, answers("11"))
    with stack.admin() as admin:
        admin.create_partitions({stack.topics.journal: 3})
    assert worker.exit_status() == 1
    assert "had 2 partitions and now has 3" in worker.log
    wipe(stack)
    assert "had 2 partitions and now has 3" in stack.run("worker", *SMALL, exits=1).stderr
    assert len(exported(stack)) == 2


def test_topics_keep_what_the_manual_says(stack):
    serve(stack)
    with stack.admin() as admin:
        resources = [ConfigResource("topic", name) for name in stack.topics]
        configs = admin.describe_configs(resources)["topic"]
    for name, config in configs.items():
        kept = name in (stack.topics.journal, stack.topics.decisions, stack.topics.revocations)
        assert config["cleanup.policy"]["value"] == ("compact" if kept else "delete")
        days = 1 if name == stack.topics.evidence else 7
        longest = config["max.compaction.lag.ms" if kept else "retention.ms"]["value"]
        assert int(longest) == days * 24 * 3600 * 1000


@pytest.mark.parametrize("command", [["export"], ["status"], ["rebuild"], ["erase", "s1"]])
def test_a_wrong_prefix_is_named_and_creates_nothing(stack, command):
    assert "check --prefix" in stack.run(*command, exits=1).stderr
    with stack.admin() as admin:
        assert not [name for name in admin.list_topics() if name.startswith(stack.prefix)]
