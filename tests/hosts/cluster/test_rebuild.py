"""New models come only through `rebuild`, and leave what a replay under them would."""

import json
import os
import pty
import subprocess

import pytest
import redis

from learnstream.engine.engine import Engine
from learnstream.hosts.memory import MemoryHost
from learnstream.models.bundle_files import load_bundle, save_bundle
from learnstream.schemas.settings import PolicySettings
from learnstream.simulation import simulate_class
from tests.agents.helpers import (
    assert_states_equal_replay,
    patched,
    play,
    serve,
    stops,
    struct,
    true_stops,
    wait_until_caught_up,
    wipe,
)
from tests.engine.helpers import answers, bkt_bundle
from tests.support.events import as_json
from tests.support.processes import LEARNSTREAM
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("frozen")

STREAK = ("--policy", "streak")


def frozen_engine(**policy):
    return Engine(policy=PolicySettings(**policy), learn=False)


def uncontradicted(stops, engine, events):
    """The masteries among these stops to which the engine gives an even forecast, or better."""
    replay = MemoryHost(engine)
    list(replay.run(map(struct, events)))
    return {
        (key[1], name): "mastered"
        for key, state in replay.states.items()
        for name, skill in engine.status(key, state).skills.items()
        if stops.get((key[1], name)) == "mastered"
        and (skill.forecast >= 0.5 or skill.reason == "mastered")
    }


def rebuild_and_check(stack, new, events, generation, *options):
    before, was = len({one.value for one in stack.read(stack.topics.decisions)}), stops(stack)
    kept = uncontradicted(was, new, events)
    now = true_stops(new, events) | kept
    changed = {pair for pair in was | now if was.get(pair) != now.get(pair)}
    assert changed and was.items() & now.items()

    said = stack.run("rebuild", *options).stderr
    assert f"{len(changed)} decisions changed" in said
    assert_states_equal_replay(stack, new, events, generation, kept)
    assert stops(stack) == now
    decisions = stack.read_json(stack.topics.decisions)
    # The command and a worker may both announce a change, in the very same record.
    assert len({one.value for one in stack.read(stack.topics.decisions)}) == before + len(changed)
    announced = [one for one in decisions if one["generation"] == generation]
    assert {(one["student_id"], one["skill"]) for one in announced} == changed
    assert len(stack.read(stack.topics.predictions)) == len(events)


def test_starter_bundle_then_play_export_train_rebuild_and_back(stack, tmp_path):
    events = simulate_class(24, seed=1, steps=300).events
    first, log, bundle = events[:5000], tmp_path / "play.jsonl", tmp_path / "bundle"
    worker = serve(stack)
    play(stack, first)
    log.write_text(stack.run("export").stdout)
    stack.run("train", log, "--only", "bkt,pfm", "--out", bundle)
    trained = Engine([load_bundle(bundle)], learn=False)

    too_early = serve(stack, "--model", bundle)
    assert "Only `learnstream rebuild` changes them" in too_early.log
    assert "Serving the starter bundle" in too_early.log and too_early.stop() == 0

    rebuild_and_check(stack, trained, first, 2, "--model", bundle)
    kept = stops(stack)
    play(stack, events[4000:])
    assert_states_equal_replay(stack, trained, events, generation=2, kept=kept)
    assert worker.stop() == 0

    rebuild_and_check(stack, Engine(learn=False), events, 3)
    keys = redis.Redis.from_url(stack.redis.redis).scan_iter(f"{{{stack.prefix}:*students", 10_000)
    assert len(list(keys)) == 2


def test_play_during_a_rebuild_gets_every_prediction(stack):
    serve(stack)
    events = answers("1100" * 100)  # The old policy finds no mastery here, so none is kept.
    play(stack, events)
    rebuild = stack.start("rebuild", *STREAK)
    while rebuild.alive:
        more = [one for who in "abcd" for one in answers("100", start=len(events), student_id=who)]
        stack.send(stack.topics.gameplay, map(as_json, more), partition=lambda _: 0)
        events += more
    assert rebuild.returncode == 0, rebuild.log
    stack.settle()

    engine = frozen_engine(policy="streak")
    assert_states_equal_replay(stack, engine, events, generation=2)
    predictions = stack.read_json(stack.topics.predictions)
    assert {(one["student_id"], one["event_id"]) for one in predictions} == {
        (event.student_id, event.event_id) for event in events
    }
    wait_until(lambda: stops(stack) == true_stops(engine, events), "the true decisions")


def test_a_worker_that_wakes_after_a_switch_serves_under_it(stack):
    worker = serve(stack, "--session-timeout", 60)
    worker.freeze()
    stack.run("rebuild", *STREAK)
    worker.thaw()
    play(stack, events := answers("0111"))
    assert_states_equal_replay(stack, frozen_engine(policy="streak"), events, generation=2)
    assert stops(stack) == {("s1", "slope"): "mastered"} and worker.alive


KILLED_AT_THE_SWITCH = """
append = rebuild.append_switch
async def append_and_die(*arguments):
    await append(*arguments)
    os._exit(9)
rebuild.append_switch = append_and_die
"""


def test_workers_finish_a_rebuild_that_was_killed_at_its_switch(stack):
    serve(stack)
    play(stack, events := answers("0" * 10) + answers("0" * 11, student_id="s2"))
    assert stops(stack)
    launcher = patched(KILLED_AT_THE_SWITCH)
    stack.run("rebuild", *STREAK, "--streak", 4, launcher=launcher, exits=9)
    wait_until(lambda: stops(stack) == {}, "the stops to be lifted")
    assert_states_equal_replay(
        stack, frozen_engine(policy="streak", streak=4), events, generation=2
    )


def test_the_journal_remembers_the_active_models_when_redis_is_wiped(stack):
    worker, events = serve(stack), answers("0111")
    play(stack, events)
    stack.run("rebuild", *STREAK)
    assert worker.stop() == 0
    wipe(stack)
    stale = serve(stack, "--policy", "mastery")
    assert "--policy is streak, not mastery" in stale.log
    wait_until_caught_up(stack)
    assert_states_equal_replay(stack, frozen_engine(policy="streak"), events, generation=2)


def test_a_rebuild_under_the_same_models_keeps_the_workers_and_drops_no_course(stack, tmp_path):
    worker, events = serve(stack), answers("1111", course="maths")
    play(stack, events[:3])
    save_bundle(bkt_bundle(0.2, 0.1, 0.2, 0.1), tmp_path / "bundle")
    assert "'maths'" in stack.run("rebuild", "--model", tmp_path / "bundle", exits=2).stderr

    assert "0 decisions changed" in stack.run("rebuild").stderr
    play(stack, events[3:])
    assert worker.alive
    assert_states_equal_replay(stack, Engine(learn=False), events, generation=2)
    assert json.loads(stack.run("status", "--json").stdout)["rebuilds"] == 1


def test_a_rebuild_that_fills_redis_gives_the_room_back_and_changes_nothing(install, private_redis):
    stack, server = install(redis=private_redis.url), redis.Redis.from_url(private_redis.url)
    worker, events = serve(stack), simulate_class(1500, steps=4).events
    play(stack, events)
    assert worker.stop() == 0
    keys = server.dbsize()
    server.config_set("maxmemory", server.info("memory")["used_memory"] + 200_000)
    assert "out of memory" in stack.run("rebuild", *STREAK, exits=1).stderr
    assert server.dbsize() == keys
    assert_states_equal_replay(stack, Engine(learn=False), events)


def test_a_person_who_gives_no_model_is_asked_before_the_starter_takes_over(stack):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\n")
    command = [*LEARNSTREAM, "rebuild"]
    done = subprocess.run(command, env=os.environ | stack.env, stdin=terminal, capture_output=True)
    os.close(keyboard)
    os.close(terminal)
    assert done.returncode == 1
    assert b"switched to the starter bundle. Go on?" in done.stderr
    assert b"Aborted" in done.stderr
