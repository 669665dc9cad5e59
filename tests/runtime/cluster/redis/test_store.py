"""The store, on one Redis and on a cluster of three."""

import uuid
from hashlib import blake2b

import msgspec
import pytest
import redis

from learnstream.engine.state import StudentState
from learnstream.runtime.cluster.errors import UnavailableError
from learnstream.runtime.cluster.redis.client import RedisClient
from learnstream.runtime.cluster.redis.records import Commit, Head, new_token
from learnstream.runtime.cluster.redis.store import Store, Wanted
from learnstream.runtime.erasure import Erasure
from learnstream.runtime.switches import Switch
from learnstream.schemas.connection import RedisSettings
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.topics import student_key

pytestmark = pytest.mark.integration

PARTITIONS = 12
ANN, BEN = student_key("default", "ann"), student_key("default", "{ben}:*")
OUTBOX = {"predictions": [(ANN, b"{}")], "journal": [(b"gone", None)]}


def make_store(url, cluster=False):
    store = Store(RedisClient(RedisSettings(redis=url, redis_cluster=cluster)), uuid.uuid4().hex)
    for partition in range(PARTITIONS):
        store.install(partition, None, new_head(), {})
    return store


@pytest.fixture(params=["redis_url", "redis_cluster_url"])
def store(request):
    store = make_store(request.getfixturevalue(request.param), "cluster" in request.param)
    yield store
    store.drop(range(PARTITIONS))
    store.shadow().drop(range(PARTITIONS))
    store.sweep()


def new_head():
    switch = Switch(0, {}, PARTITIONS)
    return Head(token=new_token(), space=new_token(), switch=switch, journal_id="j")


def name(student, number):
    return student + blake2b(b"%d" % number, digest_size=8).digest()


def commit_of(store, partition=0, student=ANN, ids=(1,), group="7b", outbox=OUTBOX):
    head = store.head(partition)
    new = msgspec.structs.replace(head, token=new_token(), offset=head.offset + len(ids))
    students = {student: (("default", "someone"), StudentState(seq=new.offset, group=group))}
    seen = {name(student, number): number.to_bytes(4) for number in ids}
    return Commit(partition, head.token, new, outbox, students, seen, [student])


def read(store, ids=(1,), student=ANN, published=""):
    return store.read({0: Wanted([student], [name(student, one) for one in ids], published)})[0]


def keys_of(store, text):
    return list(store.redis.keys(f"*{text}*"))


def test_a_commit_is_read_back_whole(store):
    commit = commit_of(store)
    assert store.commit([commit]) == [True]
    assert read(store, ids=(1, 2)) == (commit.head, OUTBOX, commit.students, {}, commit.seen)
    assert read(store, published=commit.head.token).outbox == {}


def test_a_commit_on_a_replaced_head_writes_nothing_and_leaves_its_neighbours_alone(store):
    late = commit_of(store, student=BEN)
    store.commit([commit_of(store)])
    others = [commit_of(store, partition) for partition in range(1, PARTITIONS)]
    assert store.commit([late, *others]) == [False] + [True] * len(others)
    assert read(store, student=BEN)[2:] == ({}, {}, {})
    assert [head.offset for head in store.heads().values()] == [1] * PARTITIONS


def test_ten_thousand_ids_are_all_found_and_take_at_most_32_bytes_each(store):
    for start in range(0, 10_000, 625):
        store.commit([commit_of(store, ids=range(start, start + 625))])
    seen = read(store, ids=range(10_500)).seen
    assert seen == {name(ANN, number): number.to_bytes(4) for number in range(10_000)}
    buckets = keys_of(store, f"{store.head(0).space}:seen")
    assert sum(store.redis.run([("MEMORY USAGE", key, "SAMPLES", 0) for key in buckets])) < 320_000


def test_an_erasure_leaves_only_its_mark_and_fails_a_commit_that_came_before(store):
    store.commit([commit_of(store, ids=range(200))])
    store.commit([commit_of(store, student=BEN)])
    earlier = commit_of(store, ids=(300,))
    store.erase(0, ANN, Erasure(500, 12.5))
    assert store.commit([earlier]) == [False]
    assert read(store, ids=range(200))[2:] == ({}, {ANN: [Erasure(500, 12.5)]}, {})
    assert keys_of(store, f"{store.head(0).space}:seen:{ANN.decode()}") == []
    assert store.members({0: store.head(0)}, ("default", "7b")) == {0: [BEN]}
    assert read(store, student=BEN).seen


@pytest.mark.parametrize("offset", [500, 400], ids=["the same", "an earlier one"])
def test_an_erasure_met_again_spares_the_play_that_followed_it(store, offset):
    store.erase(0, ANN, Erasure(500, 12.5))
    store.commit([commit_of(store)])
    store.erase(0, ANN, Erasure(offset, 12.5))
    assert ANN in read(store).students
    assert len(read(store).erasures[ANN]) == len({500, offset})


def test_a_student_who_changes_group_is_in_one_class_only(store):
    store.commit([commit_of(store, group=None)])
    store.commit([commit_of(store, ids=(2,), group="8a"), commit_of(store, 5, BEN, group="8a")])
    assert store.classes(store.heads()) == {("default", "8a"): 2}
    assert store.members({0: store.head(0)}, ("default", None)) == {0: []}
    assert store.student_keys(0, store.head(0)) == [ANN]


def test_taking_over_a_shadow_keeps_the_outbox_and_lets_the_old_space_be_swept(store):
    store.commit([commit_of(store)])
    old, shadow = store.head(0), store.shadow()
    shadow.install(0, None, new_head(), {ANN: [Erasure(3, 1.0)]})
    outdated = shadow.head(0)
    shadow.commit([commit_of(shadow, student=BEN, outbox={})])
    store.sweep()
    store.install(0, old, outdated, {}, outdated)
    assert store.head(0) == old

    filled = shadow.head(0)
    store.install(0, old, filled, {}, filled)
    store.sweep()
    assert read(store) == (filled, OUTBOX, {}, {ANN: [Erasure(3, 1.0)]}, {})
    assert BEN in read(store, student=BEN).students
    assert shadow.head(0) is None
    assert keys_of(store, old.space) == []


def test_noeviction_is_accepted(store):
    store.redis.check_no_eviction()


def test_a_full_redis_takes_all_of_a_commit_or_none(private_redis):
    store, server = make_store(private_redis.url), redis.Redis.from_url(private_redis.url)
    store.commit([commit_of(store)])
    server.config_set("maxmemory", server.info("memory")["used_memory"] + 400_000)
    written = 1
    with pytest.raises(UnavailableError, match="out of memory"):
        while True:
            store.commit([commit_of(store, ids=range(written + 1, written + 501))])
            written += 500
    server.config_set("maxmemory", 0)
    reading = read(store, ids=range(written + 600))
    assert reading.head.offset == reading.students[ANN][1].seq == len(reading.seen) == written

    server.config_set("maxmemory-policy", "allkeys-lru")
    with pytest.raises(OperationError, match=r"allkeys-lru.*noeviction"):
        store.redis.check_no_eviction()


def test_a_cluster_taken_for_one_server_names_the_flag(redis_cluster_url):
    with pytest.raises(OperationError, match="--redis-cluster"):
        make_store(redis_cluster_url)


@pytest.mark.parametrize("url", ["127.0.0.1:6379", "redis://:se/cret@127.0.0.1:6379"])
def test_a_bad_address_is_refused_without_its_password(url):
    with pytest.raises(InputError, match="--redis must be") as refusal:
        RedisClient(RedisSettings(redis=url))
    assert "cret" not in str(refusal.value)
