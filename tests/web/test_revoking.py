"""Revoked tokens and used links, on both hosts."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import jwt
import pytest
import redis
from typer.testing import CliRunner

from learnstream.cli.app import app
from learnstream.cli.operating import operate
from learnstream.engine.engine import Engine
from learnstream.hosts.host import Revocation
from learnstream.hosts.opening import Cluster, open_host
from learnstream.hosts.sqlite.database import DATABASE
from learnstream.hosts.sqlite.migrations import MIGRATIONS
from learnstream.schemas.errors import InputError, OperationError
from learnstream.web.revocations import Revocations
from learnstream.web.tokens import verify
from tests.agents.helpers import DOOMED
from tests.support.waiting import wait_until
from tests.web.gateways import SECRET, Caller, serving, token

FROM_THE_PAGE = {"X-Class-Page": "1"}


def command(*arguments):
    done = CliRunner().invoke(app, ["token", *arguments], env={"LEARNSTREAM_TOKEN_SECRET": SECRET})
    if done.exception:
        raise done.exception
    return done.stdout.strip()


def revoke(place, *arguments):
    if isinstance(place, Path):
        return command("revoke", *arguments, "--data", str(place))
    flags = ["--kafka", place.kafka.kafka, "--prefix", place.kafka.prefix]
    return command("revoke", *arguments, *flags)


def gateway(place):
    return serving(open_host(place, Engine(learn=False)), token_secret=SECRET)


def works(address, held):
    grant = verify(held, SECRET)
    with Caller(address, grant.course, held) as caller:
        reply = caller.predict(grant.holder, []) if grant.role == "player" else caller.overview()
    assert reply.status_code in (200, 401)
    return reply.status_code == 200


def sign_in(address, held):
    with Caller(address) as browser:
        return browser.post("/v1/session", content=held).status_code


def own_token(course, seconds=600, **claims):
    """As a game's server or release 0.2.0 signs it."""
    usual = {"aud": "learnstream", "exp": time.time() + seconds, "course": course}
    return jwt.encode(usual | claims, SECRET)


def test_revoking_a_token_ends_its_streams_and_its_sign_in_and_no_other(place, course):
    link = command("server", "--course", course, "--holder", course, "--link", "http://school")
    held, other = link.partition("=")[2], command("server", "--course", course, "--holder", course)
    with (
        gateway(place) as address,
        Caller(address, course, held) as server,
        Caller(address) as browser,
        server.decisions() as stream,
    ):
        browser.post("/v1/session", content=held)
        assert browser.get("/v1/class/groups", headers=FROM_THE_PAGE).status_code == 200
        events = stream.events()
        assert next(events) == ("current", None)
        revoke(place, link)
        assert list(events) == []
        assert browser.get("/v1/class/groups", headers=FROM_THE_PAGE).status_code == 401
        assert "revoked" in server.overview().json()["detail"]
        assert "withdrawn" in server.post("/v1/session", content=held).json()["detail"]
        assert works(address, other)


def test_a_holders_tokens_so_far_are_revoked_while_no_gateway_runs(place, course):
    ada, lee, name = f"ada-{course}", f"lee-{course}", f"7a-{course}"
    teacher = ["teacher", "--course", course, "--group", "7b", "--holder"]
    ended = [
        token("player", course, ada),
        token("player", "another", ada),
        own_token(course, role="player", sub=ada),
        own_token(course, role="player", sub=ada, iat=time.time() * 1000),
        own_token(course, role="player", sub=ada, iat="today"),
        command(*teacher, lee),
        token("player", course, lee),
        own_token(course, role="teacher", groups=[name, "7b"]),
        ahead := own_token(course, role="server", iat=time.time() + 60),
    ]
    spared = [command(*teacher, ada), token("player", course, "bo", [name])]
    spared.append(token("teacher", "another", groups=[name]))
    with gateway(place) as address:
        assert all(works(address, held) for held in ended)
    revoke(place, "--student", ada)
    revoke(place, "--holder", lee)
    revoke(place, "--group", name, "--course", course)
    revoke(place, ahead)
    spared += [token("player", course, ada), command(*teacher, lee)]
    with gateway(place) as address:
        assert [works(address, held) for held in ended] == [False] * len(ended)
        assert [works(address, held) for held in spared] == [True] * len(spared)
    assert course not in str(operate(place, lambda host: host.revocations(0)))


def test_with_hours_a_signer_that_gives_no_issue_time_can_go_on(place, course):
    with gateway(place) as address:
        old = own_token(course, 3600, role="player", sub=course)
        revoke(place, "--student", course, "--hours", "1")
        wait_until(lambda: not works(address, old), "the revocation")
        assert works(address, own_token(course, 3600, role="player", sub=course))


def test_hours_spare_no_token_that_has_an_issue_time_even_once_they_are_over(place, course):
    held = own_token(course, 12 * 3600, role="server", sub=course, iat=time.time())
    with gateway(place):
        pass
    revoke(place, "--holder", course, "--hours", "8")

    async def ten_hours_on(host):
        revocations = Revocations(host)
        await revocations.read()
        await revocations.tidy(time.time() + 10 * 3600)
        return revocations.is_revoked(verify(held, SECRET))

    assert operate(place, ten_hours_on)


def test_a_token_with_a_whole_second_works_if_it_is_issued_after_the_command(tmp_path):
    with gateway(tmp_path):
        pass
    revoke(tmp_path, "--holder", "lee")
    held = own_token("default", role="server", sub="lee", iat=int(time.time()))
    with gateway(tmp_path) as address:
        assert works(address, held)


def test_revocations_are_dropped_once_their_tokens_have_expired(place, course):
    now = time.time()
    kept = [Revocation.now(f"{course}-{until}", until) for until in (now + 60, None)]
    expired = Revocation.now(course, now - 7200)

    async def tidied(host):
        await host.revoke([expired, *kept])
        revocations = Revocations(host)
        with pytest.raises(OperationError, match="not read"):
            revocations.is_revoked(verify(token("server", course), SECRET))
        await revocations.read()
        await revocations.tidy(now)
        return [one for one in (await host.revocations(0))[0] if course in one.name]

    with gateway(place):
        pass
    assert operate(place, tidied) == kept


@pytest.mark.integration
def test_two_gateways_agree_and_a_wiped_redis_forgets_nothing(stack, course):
    worker = stack.start_worker("--partitions", "1", "--no-learn", *DOOMED)
    stack.wait_until_ready(worker)
    place, server = Cluster(stack.kafka, stack.redis), redis.Redis.from_url(stack.redis.redis)
    link, revoked, older = (token("teacher", course, groups=["7a"]) for _ in range(3))
    # Where release 0.2.0 kept a used link.
    server.zadd(f"{{{stack.prefix}:links}}", {verify(older, SECRET).token_id: time.time() + 600})
    with gateway(place) as one, gateway(place) as two, ThreadPoolExecutor(6) as threads:
        statuses = threads.map(sign_in, [one, two] * 3, [link] * 6)
        assert sorted(statuses) == [204, *[401] * 5]
        with (
            Caller(one, course, revoked) as here,
            Caller(two, course, revoked) as there,
            here.decisions() as first,
            there.decisions() as second,
        ):
            streams = [first.events(), second.events()]
            assert [*map(next, streams)] == [("current", None)] * 2
            revoke(place, revoked)
            assert [*map(list, streams)] == [[], []]
        assert not works(one, revoked) and not works(two, revoked)
    stack.kill_all()
    server.delete(*server.keys(f"{{{stack.prefix}:*"))
    stack.wait_until_ready(stack.start_worker("--no-learn"))
    with gateway(place) as address:
        assert [sign_in(address, held) for held in (link, revoked, older)] == [401] * 3
        assert sign_in(address, token("teacher", course, groups=["7a"])) == 204


def test_a_link_that_was_used_under_the_last_release_stays_used(tmp_path):
    link = token("teacher", "default", groups=["7a"])
    with closing(sqlite3.connect(tmp_path / DATABASE)) as db, db:
        for migration in MIGRATIONS[:2]:
            migration(db)
        row = [verify(link, SECRET).token_id, time.time() + 600]
        db.execute("INSERT INTO spent_tokens VALUES (?, ?)", row)
        db.execute("PRAGMA user_version = 2")
    with gateway(tmp_path) as address:
        assert sign_in(address, link) == 401


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["revoke"], "one token or link"),
        (["revoke", "--student", "ada", "--group", "7a"], "one token or link"),
        (["revoke", token("server", "default")[:-4]], "not valid"),
        (["player", "--student", "ada", "--student", "bo"], "one --student"),
        (["player", "--holder", "ada"], "one --student"),
    ],
    ids=["nothing", "two kinds", "cut short", "two students", "a player's holder"],
)
def test_the_command_refuses_what_it_could_only_guess_at(arguments, cause):
    with pytest.raises(InputError, match=cause):
        command(*arguments)


def test_a_token_opens_each_course_that_it_was_given(guarded_address, course):
    held = command("server", "--course", course, "--course", f"{course}-2")
    statuses = []
    for name in (course, f"{course}-2", f"{course}-3"):
        with Caller(guarded_address, name, held) as caller:
            statuses.append(caller.predict("ada", []).status_code)
    assert statuses == [200, 200, 403]
