"""The README's commands, run as they are written."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import httpx

from deploy.stack.server import free_port
from tests.support.processes import LEARNSTREAM, Process, run_cli
from tests.support.waiting import wait_until

ROOT = Path(__file__).resolve().parents[1]
# Fewer passes and a free port, which leave the commands as they are.
QUICK = {"LEARNSTREAM_POSTTEST_EPOCHS": "2", "LEARNSTREAM_PORT": str(free_port())}
FROZEN = {"LEARNSTREAM_LEARN": "false"}  # A worker that learns lags `replay`, and so differs.


def commands(heading):
    section = (ROOT / "README.md").read_text().partition(f"# {heading}\n")[2]
    block = section.partition("```sh\n")[2].partition("```")[0]
    return [shlex.split(line, comments=True) for line in block.splitlines()]


def make(command, *options):
    return subprocess.run(
        [*command, *options], cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def test_the_first_two_commands_play_the_demo_and_start_the_tests():
    demo, test = commands("learnstream")
    assert "simulated" in make(demo, "ARGS=--headless").lower()
    assert "pytest" in make(test, "--dry-run")


def test_the_first_example_forecasts_a_test_with_no_training(monkeypatch):
    monkeypatch.chdir(ROOT)
    example = (ROOT / "README.md").read_text().partition("```python\n")[2].partition("```")[0]
    exec(example, names := {})
    forecast = names["forecast"]
    assert forecast.items["q1"] > 0.5 > forecast.items["q2"]
    assert forecast.interval[0] < forecast.expected_score < forecast.interval[1]


def test_training_and_then_kafka_work_as_shown(stack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    install, activate, samples, train, replay, serve = commands("Train on your own logs")
    make(install)
    assert (ROOT / activate[1]).exists()
    run_cli(*samples[1:])
    run_cli(*train[1:], env=QUICK)
    replayed = run_cli(*replay[1 : replay.index(">")], env=FROZEN).stdout.splitlines()
    decisions = [output for output in map(json.loads, replayed) if output["type"] == "decision"]
    assert {"mastered", "wheel_spinning"} <= {decision["reason"] for decision in decisions}

    server = Process([*LEARNSTREAM, *serve[1:]], tmp_path / "serve", QUICK)
    stack.processes.append(server)
    server.wait_for_log("Serving on")
    assert httpx.get(f"http://127.0.0.1:{QUICK['LEARNSTREAM_PORT']}", trust_env=False).is_success

    # The test's own servers stand in for those of `make stack-up`, whose ports may be taken.
    stack_up, worker, publish, tail = commands("Run on Kafka")
    assert "deploy.stack up" in make(stack_up, "--dry-run")
    stack.start(*worker[1 : worker.index("&")], env=FROZEN)
    stack.run(*publish[1:])
    watching = stack.start(*tail[1:])
    wait_until(lambda: watching.output.count("\n") == len(decisions), stack.logs)


def test_every_link_between_the_pages_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
