"""Two courses change under load, on two workers and two gateways that keep running."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

import redis

from deploy.stack.server import free_port
from learnstream.engine.engine import Engine
from learnstream.hosts.cluster.state_reader import StateReader
from learnstream.schemas.settings import EngineSettings
from tests.agents.helpers import assert_equals_journal
from tests.support.courses import items
from tests.support.waiting import wait_until
from tests.web.gateways import Caller

STUDENTS = [f"s{number}" for number in range(12)]
ITEMS = ("q1", "q2", "q3", "q4")
POLICIES = ["streak", "science=mastery"]
FINAL = {
    "maths": {"q1": "add", "q2": "divide", "q3": "divide", "q4": "add"},
    "science": {"q1": "cells", "q2": "plants", "q3": "cells plants"},
}


class Players:
    """Every student answers each item in turn, in both courses, through either gateway."""

    def __init__(self, gateways):
        self.gateways, self.rounds, self.ended = gateways, 0, threading.Event()

    def play(self):
        for turn in count():
            events = [
                {"type": "response", "event_id": f"e{turn}", "course": course, "student_id": name}
                | {"item": ITEMS[turn % 4], "correct": (turn + n) % 7 > 0, "group": "7a"}
                for course in FINAL
                for n, name in enumerate(STUDENTS)
            ]
            assert {*self.gateways[turn // 4 % 2].statuses(events)} <= {"applied", "pending"}
            self.rounds += 1
            if self.ended.wait(0.05) and self.rounds % 4 == 0:
                return


def test_courses_and_groups_change_under_load_and_outlast_redis(install, private_redis, tmp_path):
    stack = install(redis=private_redis.url)
    (table := tmp_path / "items.csv").write_text(
        "course,item,skills\nmaths,q1,add\nmaths,q2,add\nmaths,q3,divide\n"
        "science,q1,cells\nscience,q2,plants\n"
    )
    (order := tmp_path / "order.csv").write_text(
        "course,skill,requires\nmaths,divide,add\nscience,plants,cells\n"
    )
    options = ["--item-skills", table, "--partitions", 4]
    options += [f"--policy={policy}" for policy in POLICIES]
    stack.wait_until_ready(*[stack.start("worker", "--http-port", 0, *options) for _ in range(2)])
    ports = free_port(), free_port()
    for server in [
        stack.start("serve", "--port", port, "--prerequisites", order) for port in ports
    ]:
        server.wait_for_log("Serving on")

    with ExitStack() as closing:
        gateways = [closing.enter_context(Caller(f"http://127.0.0.1:{port}")) for port in ports]
        players = Players(gateways)
        playing = closing.enter_context(ThreadPoolExecutor(1)).submit(players.play)
        closing.callback(players.ended.set)

        def play_on():
            until = players.rounds + 8
            wait_until(lambda: players.rounds >= until or playing.done(), stack.logs)
            assert not playing.done(), playing.exception()

        def offered(course):
            path = f"/v1/courses/{course}/students/newcomer/next"
            return [tuple(gateway.post(path).json()["skills"]) for gateway in gateways]

        def put(gateway, course, **parts):
            gateway.put(f"/v1/courses/{course}", json=parts).raise_for_status()

        play_on()
        assert (offered("maths"), offered("science")) == ([("add",)] * 2, [("cells",)] * 2)
        put(gateways[0], "maths", items=items(**FINAL["maths"]))
        put(gateways[1], "science", prerequisites=[{"skill": "cells", "requires": "plants"}])
        wait_until(lambda: offered("science") == [("plants",)] * 2, stack.logs)
        play_on()
        enrol = {"type": "enrol", "event_id": "m1", "course": "maths", "group": "7b"}
        gateways[1].publish([enrol | {"student_id": name} for name in STUDENTS[:5]])
        put(gateways[0], "science", items=items(**FINAL["science"]))
        retired = [one | {"retired": one["item"] == "q1"} for one in items(**FINAL["maths"])]
        put(gateways[1], "maths", items=retired)
        play_on()
        players.ended.set()
        playing.result()

        def served(gateway):
            """All that a gateway tells of both courses."""
            told, at = {}, {"at": "2040-01-01T00:00:00Z"}
            for course in FINAL:
                told[course] = gateway.get(path := f"/v1/courses/{course}").json()
                for name in [*STUDENTS, "newcomer"]:
                    state = gateway.get(f"{path}/students/{name}", params=at).json()
                    question = gateway.post(f"{path}/students/{name}/next", params=at).json()
                    told[course, name] = state, question
            return told

        reader, engine = StateReader(stack.redis, stack.prefix), _engine()
        each_item = players.rounds // 4

        def has_learnt():
            return stack.caught_up() and all(reader.learnt(engine).answers(one) for one in FINAL)

        wait_until(has_learnt, stack.logs)
        assert_equals_journal(stack, engine)
        states = reader.everyone()
        for (course, name), state in states.items():
            skills = Counter(" ".join(FINAL[course].values()).split() * each_item)
            assert {skill: one.attempts for skill, one in state.skills.items()} == skills
            assert state.unskilled == (course == "science") * each_item
            assert state.group == ("7b" if course == "maths" and name in STUDENTS[:5] else "7a")
        assert len(states) == 2 * len(STUDENTS)
        decided = {
            (one["course"], one["policy"]) for one in stack.read_json(stack.topics.decisions)
        }
        assert decided == {("maths", "streak"), ("science", "mastery")}

        def unchanged_by_a_wipe():
            """None if parameters came meanwhile, which rightly move what is served."""
            end, before = _journal_end(stack), wait_until(stack.caught_up) and served(gateways[0])
            redis.Redis.from_url(private_redis.url).flushall()
            wait_until(stack.caught_up, stack.logs)
            after = [served(gateway) for gateway in gateways]
            assert reader.everyone() == states
            return end == _journal_end(stack) and (before, after)

        before, after = wait_until(unchanged_by_a_wipe, stack.logs)
        assert after == [before, before]
        assert before["maths", "newcomer"][1]["item"] == "q4"
        assert before["science", "newcomer"][1]["item"] == "q2"
    assert all(process.alive for process in stack.processes)
    assert stack.read(stack.topics.dead_letters) == []


def _engine():
    return Engine.from_settings(EngineSettings(policy=POLICIES))


def _journal_end(stack):
    with stack.admin() as admin:
        return stack.ends(admin, stack.topics.journal)
