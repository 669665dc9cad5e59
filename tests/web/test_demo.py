"""The demo."""

import asyncio
import re
import sys

from learnstream.formats.read import read_events
from learnstream.hosts.memory import MemoryHost
from learnstream.remote import Remote
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.events import make_event
from learnstream.web.demo.lesson import Lesson
from tests.hosts.hosts import exported_events
from tests.support.processes import LEARNSTREAM, Process, run_cli
from tests.support.waiting import wait_until
from tests.web.gateways import SECRET, Caller, embedded

_ABSENT = ["torch", "faust", "kafka", "aiokafka", "redis", "sklearn", "scipy", "httpx"]
WITHOUT_EXTRAS = (
    sys.executable,
    "-c",
    f"import sys; sys.modules.update(dict.fromkeys({_ABSENT})); "
    "from learnstream.cli.app import main; main()",
)


def test_headless_plays_to_the_end_without_torch_kafka_or_redis():
    summary = run_cli("demo", "--headless", "--students", "16", launcher=WITHOUT_EXTRAS).stdout
    assert summary.startswith("Simulated class: 16 students")
    assert re.search(r"\d+ mastered, \d+ wheel_spinning", summary)
    assert "2 of the 2 students who never learn" in summary
    # A bundle left behind by a change to the models still loads, but loses to the mean.
    error, error_of_mean = map(float, re.findall(r"off by (\d+\.\d)", summary))
    assert error < error_of_mean
    assert float(re.search(r"no training, .* missed by (\d+\.\d)", summary)[1]) < error_of_mean
    assert "assuming no more practice" in summary


def test_the_live_demo_says_when_it_is_over_obeys_a_resume_and_leaves_nothing(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    hurried = (
        "import learnstream.web.demo.lesson as lesson; lesson._ROUND_SECONDS = 0.05; "
        "from learnstream.cli.app import main; main()"
    )
    command = [sys.executable, "-c", hurried, "demo", "--students", "1"]
    demo = Process(command, tmp_path / "demo", {"TMPDIR": str(temporary)})
    try:
        demo.wait_for_log("The lesson is over")
        with Caller(re.search(r"http://\S+", demo.log)[0]) as api:
            directory = api.get("/v1/class/groups").json()
            assert "simulated lesson is over" in directory["notice"]
            assert api.get(directory["game"]).status_code == 200
            assert api.overview().json()["working"] == 1

            resume = {"type": "resume", "event_id": "r", "student_id": "sim-001"}
            api.publish(resume | {"skills": ["microbes"]})
            wait_until(lambda: api.student("sim-001").json()["skills"]["microbes"]["attempts"])
        assert demo.stop() == 0
    finally:
        demo.kill()
    assert (list(temporary.iterdir()), "Traceback" in demo.log) == ([], False)


def test_only_a_stuck_student_answers_on_a_stopped_skill_and_a_second_lesson_has_new_students(
    tmp_path, demo_engine
):
    with embedded(tmp_path, demo_engine) as api:
        for _ in range(2):
            asyncio.run(Lesson(Remote(api.address, None), 3, live=False).play())
        assert api.overview().json()["students"] == 6
    stops = {}
    played = map(as_struct, map(make_event, exported_events(tmp_path)))
    for event, outcome in MemoryHost(demo_engine).run(played):
        if event.type == "response":
            own = {reason for (who, _), reason in stops.items() if who == event.student_id}
            # While a skill is set aside, `next` offers early reviews.
            assert not stops.get((event.student_id, *event.skills)) or own - {None, "mastered"}
        stops |= {(one.student_id, one.skill): one.reason for one in outcome.decisions}
    assert len(stops) > 20


def test_against_a_gateway_it_prints_a_link_that_shows_its_class(tmp_path, demo_engine):
    with embedded(tmp_path / "data", demo_engine, token_secret=SECRET) as nobody:
        options = ["--gateway", nobody.address, "--link", "http://localhost:1", "--students", "2"]
        env = {"LEARNSTREAM_TOKEN_SECRET": SECRET}
        demo = Process([*LEARNSTREAM, "demo", *options], tmp_path / "demo", env)
        try:
            demo.wait_for_log("http://localhost:1/#token=")
            with Caller(nobody.address, token=demo.log.split("#token=")[1].strip()) as teacher:
                wait_until(lambda: teacher.overview().json()["students"] == 2)
        finally:
            demo.kill()


def test_the_samples_are_files_that_learnstream_reads(tmp_path):
    said = run_cli("demo", "--write-samples", tmp_path, "--students", "3").stderr
    events, profile, posttest = re.findall(r"\S+\.csv", said)
    read = list(read_events([tmp_path / events], profile=tmp_path / profile).structs())
    assert {event.type for event in read} == {"profile", "action", "response"}
    assert len((tmp_path / posttest).read_text().splitlines()) == 4
