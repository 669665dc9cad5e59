import csv
import json
import shutil

import pytest

from learnstream.formats.read import read_events
from tests.shared_data import SHARED, needs_shared
from tests.support.processes import run_cli

LOG = "student_id,skills,correct\n" + "s1,slope,1\n" * 3


def replay(*arguments, **options):
    done = run_cli("replay", *arguments, **options)
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    return tmp_path / "log.csv"


@needs_shared
def test_replay_reproduces_the_reference_traces(tmp_path):
    with (SHARED / "reference" / "bkt-traces.csv").open() as table:
        expected = list(csv.DictReader(table))
    run_cli("train", "--bkt-params", SHARED / "reference" / "bkt-expops.csv", "--out", tmp_path)
    for policy in "mastery", "similarity":
        outputs = replay(
            SHARED / "reference" / "bkt-traces.csv", "--model", tmp_path, "--policy", policy
        )
        predictions = [output for output in outputs if output["type"] == "prediction"]
        for prediction, row in zip(predictions, expected, strict=True):
            status = prediction["skills"][row["skills"]] | prediction["response"]
            for name in "predicted", "p_mastery", "p_correct":
                assert status[name] == pytest.approx(float(row[name]), abs=2e-6)
            assert status["stop"] == (row[f"stop_{policy}"] == "1")


def test_outputs_have_the_fields_of_the_contract(log):
    *_, prediction, decision = replay(log, "--predictor", "bkt", "--policy", "streak")
    named = {"type", "course", "student_id", "event_id", "generation", "seq", "model"}
    numbers = {"attempts", "p_correct", "p_mastery", "forecast", "stop", "reason"}
    assert prediction.keys() == named | {"response", "skills"}
    assert prediction["response"].keys() == {"item", "correct", "predicted", "known"}
    assert prediction["skills"]["slope"].keys() == numbers | {
        "known",
        "review_at",
        "retry_at",
        "mastered_at",
        "failed_reviews",
    }
    assert decision.keys() == named | numbers | {"skill", "policy", "review_at", "retry_at"}
    assert (decision["type"], decision["reason"], decision["seq"]) == ("decision", "mastered", 3)


def test_a_flag_wins_over_the_environment_and_that_over_the_default(log):
    env = {"LEARNSTREAM_POLICY": "streak", "LEARNSTREAM_STREAK": "1"}
    outputs = replay(log, "--streak", "2", env=env)
    assert [(o["policy"], o["seq"]) for o in outputs if o["type"] == "decision"] == [("streak", 2)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--delta", "2"], "delta"),
        (["--predictor", "lstm"], "it has best, bkt"),
        (["--model", "nowhere"], "nowhere is not a bundle"),
    ],
)
def test_a_bad_option_exits_2_with_its_cause_and_no_output(log, options, cause):
    done = run_cli("replay", log, *options, exits=2)
    assert (done.stdout, cause in done.stderr) == ("", True)


def test_an_id_with_other_content_is_reported_and_shown_as_text(tmp_path):
    event = {"type": "response", "event_id": "\x1b[2J", "student_id": "s1", "correct": True}
    lines = [json.dumps(event), json.dumps(event | {"correct": False})]
    (tmp_path / "log.jsonl").write_text("\n".join(lines))
    done = run_cli("replay", tmp_path / "log.jsonl")
    assert len(done.stdout.splitlines()) == 1
    assert "other content" in done.stderr
    assert "\x1b" not in done.stderr


@pytest.mark.parametrize(
    "names", [("log.csv", "log.csv"), ("log.csv", "log.jsonl"), ("log.jsonl", "log.jsonl")]
)
def test_answers_that_stand_in_two_files_count_once_however_they_got_their_ids(tmp_path, names):
    rows = "student_id,skills,correct,timestamp\ns1,a,1,2026-01-05T09:00:00Z\n"
    (tmp_path / "log.csv").write_text(rows)
    reading = read_events([tmp_path / "log.csv"])
    (tmp_path / "log.jsonl").write_bytes(b"\n".join(reading.records()))
    (tmp_path / "copy").mkdir()
    second = shutil.copy(tmp_path / names[1], tmp_path / "copy")
    assert not reading.may_repeat
    assert [output["seq"] for output in replay(tmp_path / names[0], second)] == [1]
