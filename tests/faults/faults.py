"""Everything that a trial does to the workers and their servers. They must survive it all."""

import signal
import time
from functools import partial

from learnstream.broker.admin import SILENCE_SECONDS
from tests.faults.trial import PARTITIONS, client_of
from tests.faults.worker import COMMIT_STEPS, INTAKE_STEPS
from tests.support.cluster import move_slot


def kill_worker(trial, moment):
    victim = trial.catch(moment, signal.SIGKILL)
    assert victim.exit_status() == -signal.SIGKILL
    trial.start_worker()


def freeze_worker(trial, moment):
    """It wakes, in the middle of a step, after the other has taken its partitions and moved on."""
    victim = trial.catch(moment, signal.SIGSTOP)
    trial.recovers()
    trial.recovers()
    trial.load.change_class()
    trial.recovers()
    victim.thaw()
    trial.workers.append(victim)


def join_and_leave(trial):
    trial.start_worker()
    trial.all_ready()
    trial.recovers()
    leaver = trial.workers.pop(trial.random.randrange(len(trial.workers)))
    assert leaver.stop() == 0, leaver.log


def kill_every_worker(trial):
    while trial.workers:
        trial.workers.pop().kill()
    trial.start_worker()
    trial.start_worker()


def redis_down(trial):
    trial.all_ready()
    server = trial.a_redis_in_use()
    server.kill()
    _play_on(trial, events=300)
    trial.start_redis(server)


def redis_restarted(trial):
    trial.all_ready()
    server = trial.a_redis_in_use()
    server.stop()
    trial.start_redis(server)


def redis_loses_last_writes(trial):
    """As after a power cut, or a failover to a replica that was behind."""
    trial.all_ready()
    server = trial.a_redis_in_use()
    client_of(server).save()
    trial.recovers()
    server.kill()
    trial.start_redis(server)


def redis_out_of_memory(trial):
    client = client_of(trial.a_redis_in_use())
    client.config_resetstat()
    client.config_set("maxmemory", 1)
    trial.wait(lambda: "errorstat_OOM" in client.info("errorstats"), "Redis to refuse a write")
    _play_on(trial, events=150)
    client.config_set("maxmemory", 0)


def redis_wiped(trial):
    client_of(trial.a_redis_in_use()).flushall()


def slot_moved(trial):
    for partition in trial.random.sample(range(PARTITIONS), 2):
        move_slot(trial.redis_servers[0].url, f"{{{trial.installation.prefix}:{partition}}}:head")


def broker_restarted(trial):
    trial.all_ready()
    broker = trial.random.choice(trial.brokers)
    broker.stop()
    trial.start_broker(broker)


def broker_killed(trial):
    trial.all_ready()
    broker = trial.random.choice(trial.brokers)
    broker.kill()
    if len(trial.brokers) > 1:
        trial.recovers()
    trial.start_broker(broker)


def broker_frozen(trial):
    """It wakes once the others have taken over; if there are none, after its clients gave up."""
    trial.all_ready()
    broker = trial.random.choice(trial.brokers)
    broker.freeze()
    trial.recovers() if len(trial.brokers) > 1 else time.sleep(SILENCE_SECONDS + 1)
    broker.thaw()
    trial.await_replicas()


def input_sent_again(trial):
    """Old events arrive once more, shuffled and on any partition."""
    with trial.load.paused():
        _wait_for_intake(trial)
        published = trial.load.published
        again = trial.random.sample(published, min(len(published), 1000))
    trial.installation.send(_an_input_topic(trial), again)


def input_partition_added(trial):
    topic = min(trial.load.partitions, key=trial.load.partitions.get)
    with trial.load.paused(), trial.installation.admin() as admin:
        admin.create_partitions({topic: trial.load.partitions[topic] + 1})
        admin.wait_for_topics([topic])
        trial.load.partitions[topic] += 1
    trial.load.change_class()


def input_recreated(trial):
    trial.all_ready()  # A starting worker would create the missing topic itself.
    topic = _an_input_topic(trial)
    with trial.load.paused():
        _wait_for_intake(trial)
        trial.installation.recreate(topic, trial.load.partitions[topic])


def input_trimmed(trial):
    """Retention removes what intake has already read."""
    with trial.installation.admin() as admin:
        admin.delete_records(trial.installation.committed(admin, _an_input_topic(trial)))


def _play_on(trial, events):
    """Keeps a fault in place while this many events arrive."""
    trial.play_until(len(trial.load.published) + events)


def _wait_for_intake(trial):
    inputs = list(trial.load.partitions)
    trial.wait(lambda: trial.installation.has_read(*inputs), "intake to read all its input")


def _an_input_topic(trial):
    return trial.random.choice(sorted(trial.load.partitions))


_KILLED = [
    *(f"after {step}" for step in COMMIT_STEPS + INTAKE_STEPS),
    *("before append", "during append", "during commit", "during publish"),
]
_FROZEN = ["before commit", "after commit", "before append", "before commit_offsets"]

FAULTS = {
    **{f"kill -9 {moment}": partial(kill_worker, moment=moment) for moment in _KILLED},
    **{f"freeze {moment}": partial(freeze_worker, moment=moment) for moment in _FROZEN},
    "kill -9 all": kill_every_worker,
    "a worker joins and one leaves": join_and_leave,
    "Redis down": redis_down,
    "Redis restarted": redis_restarted,
    "Redis loses its last writes": redis_loses_last_writes,
    "Redis out of memory": redis_out_of_memory,
    "Redis wiped": redis_wiped,
    "Redis Cluster slots moved": slot_moved,
    "broker frozen": broker_frozen,
    "broker restarted": broker_restarted,
    "broker killed": broker_killed,
    "input sent again": input_sent_again,
    "input partition added": input_partition_added,
    "input topic recreated": input_recreated,
    "input topic trimmed": input_trimmed,
}
