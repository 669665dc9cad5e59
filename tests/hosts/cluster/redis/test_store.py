"""The store, on one Redis and on a cluster of three."""

import tracemalloc
import uuid
from hashlib import blake2b

import pytest
import redis
from msgspec.structs import replace

from learnstream.engine.state import SkillState, StudentState
from learnstream.hosts.cluster.errors import UnavailableError
from learnstream.hosts.cluster.journal import ErasureRecord, Switch
from learnstream.hosts.cluster.redis import cache, scripts
from learnstream.hosts.cluster.redis.cache import StateCache
from learnstream.hosts.cluster.redis.client import RedisClient
from learnstream.hosts.cluster.redis.records import Changes, Commit, Head, new_token
from learnstream.hosts.cluster.redis.store import Store, Wanted
from learnstream.hosts.cluster.redis.students import Student, dump_student
from learnstream.journal.records import Erasure, Past
from learnstream.schemas.connection import RedisSettings
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.topics import student_key
from tests.support.cluster import SlotMove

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
    new = replace(head, token=new_token(), offset=head.offset + len(ids))
    students = {student: Student(("default", "someone"), StudentState(seq=new.offset, group=group))}
    seen = [name(student, number) + number.to_bytes(4) + number.to_bytes(5) for number in ids]
    return Commit(partition, head.token, new, outbox, Changes(students, seen=seen))


def mark(offset, derivations=0):
    return ErasureRecord(None, ANN, Erasure(offset, 12.5), derivations)


def read(store, ids=(1,), student=ANN, published=""):
    return store.read({0: Wanted([student], [name(student, one) for one in ids], published)})[0]


def many_skills(count):
    return {f"skill-{number}": SkillState(b"k" * 70) for number in range(count, 0, -1)}


def with_skills(commit, skills, before=None):
    student = commit.changes.students[ANN]
    student.state = replace(student.state, skills=skills)
    commit.changes.before = before.changes.students if before else {}
    return commit


def keys_of(store, text):
    return list(store.redis.keys(f"*{text}*"))


def test_a_commit_is_read_back_whole(store):
    commit = commit_of(store)
    assert store.commit([commit]) == [True]
    seen = {name(ANN, 1): b"\0\0\0\1"}
    assert read(store, ids=(1, 2)) == (
        commit.head,
        OUTBOX,
        commit.changes.students,
        {},
        seen,
        [],
    )
    assert read(store, published=commit.head.token).outbox == {}


def test_a_commit_on_a_replaced_head_writes_nothing_and_leaves_its_neighbours_alone(store):
    late = commit_of(store, student=BEN)
    store.commit([commit_of(store)])
    others = [commit_of(store, partition) for partition in range(1, PARTITIONS)]
    assert store.commit([late, *others]) == [False] + [True] * len(others)
    assert read(store, student=BEN)[2:5] == ({}, {}, {})
    assert [head.offset for head in store.heads().values()] == [1] * PARTITIONS


def test_ten_thousand_ids_are_all_found_with_their_offsets_and_take_at_most_32_bytes_each(store):
    for start in range(0, 10_000, 625):
        store.commit([commit_of(store, ids=range(start, start + 625))])
    seen = read(store, ids=range(10_500)).seen
    assert seen == {name(ANN, number): number.to_bytes(4) for number in range(10_000)}
    assert store.index(0, [ANN, BEN])[1] == [([*range(10_000)], [], Past()), ([], [], Past())]
    buckets = keys_of(store, f"{store.head(0).space}:seen")
    assert sum(store.redis.run([("MEMORY USAGE", key, "SAMPLES", 0) for key in buckets])) < 320_000


def test_an_erasure_leaves_only_its_mark_and_fails_a_commit_that_came_before(store):
    hers = with_skills(commit_of(store, ids=range(200)), many_skills(300))
    hers.changes.others[ANN] = [200]
    store.commit([hers])
    store.commit([commit_of(store, student=BEN)])
    earlier = commit_of(store, ids=(300,))
    store.erase(0, mark(500, derivations=3))
    assert store.commit([earlier]) == [False]
    assert read(store, ids=range(200))[2:5] == ({}, {ANN: Past((Erasure(500, 12.5),), 3)}, {})
    assert keys_of(store, f"{store.head(0).space}:*{ANN.decode()}") == []
    assert store.members({0: store.head(0)}, ("default", "7b")) == {0: [BEN]}
    assert read(store, student=BEN).seen


@pytest.mark.parametrize("offset", [500, 400], ids=["the same", "an earlier one"])
def test_an_erasure_met_again_spares_the_play_that_followed_it(store, offset):
    store.erase(0, mark(500))
    store.commit([commit_of(store)])
    store.erase(0, mark(offset))
    assert ANN in read(store).students
    assert len(read(store).pasts[ANN].erasures) == len({500, offset})


def test_a_student_who_changes_group_is_in_one_class_only(store):
    store.commit([commit_of(store, group=None)])
    store.commit([commit_of(store, ids=(2,), group="8a"), commit_of(store, 5, BEN, group="8a")])
    assert store.classes(store.heads()) == {("default", "8a"): 2}
    assert store.members({0: store.head(0)}, ("default", None)) == {0: []}
    assert store.student_keys(0, store.head(0)) == [ANN]


def test_taking_over_a_shadow_keeps_the_outbox_and_lets_the_old_space_be_swept(store):
    store.commit([commit_of(store)])
    old, shadow, erased = store.head(0), store.shadow(), {ANN: Past((Erasure(3, 1.0),), 2)}
    shadow.install(0, None, new_head(), erased)
    outdated = shadow.head(0)
    shadow.commit([commit_of(shadow, student=BEN, outbox={})])
    store.sweep()
    store.install(0, old, outdated, {}, shadow=outdated)
    assert store.head(0) == old

    filled = shadow.head(0)
    store.install(0, old, filled, {}, shadow=filled)
    store.sweep()
    assert read(store) == (filled, OUTBOX, {}, erased, {}, [])
    assert BEN in read(store, student=BEN).students
    assert shadow.head(0) is None
    assert keys_of(store, old.space) == []


@pytest.mark.parametrize("head_first", [True, False], ids=["the head first", "the head last"])
def test_nothing_is_read_or_written_while_a_slot_is_half_moved(redis_cluster_url, head_first):
    store = make_store(redis_cluster_url, cluster=True)
    store.commit([commit_of(store, ids=range(100))])
    before, commit = read(store, ids=range(200)), commit_of(store, ids=range(100, 200))
    (head_key,) = (key for key in keys_of(store, f"{store._prefix}:0}}") if key.endswith(b"head"))
    move = SlotMove(redis_cluster_url, head_key)
    try:
        move.move([key for key in move.keys_left() if (key == head_key) is head_first])
        for step in (
            lambda: read(store),
            lambda: store.commit([commit]),
            lambda: store.erase(0, mark(9)),
        ):
            with pytest.raises(UnavailableError):
                step()
        assert store.student_keys(0, before.head) == [ANN]
    finally:
        move.finish()
    assert read(store, ids=range(200)) == before
    assert store.commit([commit]) == [True]
    assert len(read(store, ids=range(200)).seen) == 200


def test_a_script_that_fails_midway_is_noticed_until_the_keyspace_is_replaced(store):
    store.commit([commit_of(store)])
    old = store.head(0)
    store.redis.run([("SET", f"{{{store._prefix}:0}}:{old.space}:students", "of the wrong type")])
    with pytest.raises(UnavailableError):
        store.commit([commit_of(store, ids=(2,), outbox={})])
    broken = store.read({0: Wanted(published="")})[0]
    assert (broken.head.unfinished, broken.head.offset, broken.outbox) == (True, 1, OUTBOX)
    assert store.index(0, [ANN]) == (None, [])

    store.rewrite(0, broken.head, {})
    assert store.head(0).is_restoring
    store.install(0, store.head(0), new_head(), {})
    assert not store.head(0).is_restoring


def test_a_worker_reads_and_writes_as_little_of_5000_skills_as_of_500_and_keeps_their_order(store):
    written = []
    for count in (100, 128, 500, 5000):
        skills = many_skills(count)
        first = with_skills(commit_of(store), skills)
        first.changes.derivations[ANN] = 1
        store.commit([first])
        reading = store.read({0: Wanted([ANN], whole=False)})[0]
        store.read_skills(0, reading, {ANN: ["skill-50", "skill-7", "another"]})
        skimmed, second = reading.students[ANN], commit_of(store)
        assert [*skimmed.state.skills] == ["skill-50", "skill-7"]
        changed = {"another": SkillState(b"new"), "skill-50": SkillState(b"new")}
        state = replace(skimmed.state, skills=skimmed.state.skills | changed)
        second.changes.before = reading.students
        second.changes.students[ANN] = replace(skimmed, state=state)
        written.append(
            sum(len(one) for one in scripts.commit_arguments(second) if isinstance(one, bytes))
        )
        store.commit([second])
        whole = read(store).students[ANN].state
        assert ([*whole.skills.items()], whole.unread_skills) == ([*(skills | changed).items()], 0)
    assert max(written[2:]) < written[0] / 10

    derived = with_skills(commit_of(store), many_skills(200), before=first)
    derived.changes.derivations[ANN] = 1
    store.commit([derived])
    assert read(store).students == derived.changes.students


def test_skills_that_redis_lost_are_not_taken_for_new_unless_the_commit_is_bound_to_fail(store):
    store.commit([with_skills(commit_of(store), many_skills(300))])
    first, second = (store.read({0: Wanted([ANN], whole=False)})[0] for _ in range(2))
    store.redis.run([("DEL", *keys_of(store, f"{store.head(0).space}:skills"))])
    with pytest.raises(OperationError, match="damaged"):
        store.read_skills(0, first, {ANN: ["skill-7"]})
    store.erase(0, mark(9))
    store.read_skills(0, second, {ANN: ["skill-7"]})


def test_a_read_stops_at_its_limit_of_bytes_and_says_whom_it_left(store):
    store.commit([with_skills(commit_of(store), many_skills(300))])
    store.commit([commit_of(store, student=BEN)])
    reading = store.read({0: Wanted([ANN, BEN])}, room=10_000)[0]
    assert ([*reading.students], reading.unread) == ([ANN], [BEN])


def test_cached_states_serve_only_while_nobody_else_has_written(store, monkeypatch):
    states, wanted, asked = StateCache(store), {0: Wanted([ANN], whole=False)}, []
    load = scripts.load_reading
    monkeypatch.setattr(scripts, "load_reading", lambda *got: asked.extend(got[0]) or load(*got))
    store.commit([own := commit_of(store)])
    states.note(own, {})
    assert states.read(wanted)[0].students[ANN].state == own.changes.students[ANN].state
    assert asked == []

    store.commit([commit_of(store, ids=(2,), group="8a")])
    assert states.read(wanted)[0].students[ANN].state.group == "8a"

    monkeypatch.setattr(cache, "CACHE_BYTES", 10)
    store.commit([own := commit_of(store, ids=(3,))])
    states.note(own, {})
    assert states.read(wanted)[0].students[ANN].state == own.changes.students[ANN].state
    assert asked == [ANN, ANN]


def test_a_value_takes_no_more_memory_than_the_cache_counts():
    student = Student(("default", "someone"), StudentState(play=bytes(5000)))
    tracemalloc.start()
    values = [dump_student(student) for _ in range(100)]
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert taken < 1.1 * sum(map(len, values))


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
    assert reading.head.offset == reading.students[ANN].state.seq == len(reading.seen) == written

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
