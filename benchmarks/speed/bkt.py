"""BKT in one process beside compiled pyBKT: fitting, and keeping a class's mastery current."""

import csv
import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import median

import numpy as np

from learnstream.engine.bundle import Bundle
from learnstream.engine.engine import Engine
from learnstream.engine.skills.bkt import BKT
from learnstream.formats.read import read_events
from learnstream.schemas.events import Response
from learnstream.schemas.settings import PolicySettings
from learnstream.schemas.training import TrainSettings
from learnstream.training.answer_log import AnswerLog
from learnstream.training.skills.bkt import fit_bkt
from learnstream.training.skills.task import Task

ROUNDS = 3
_ROSTER_ANSWERS = 50_000
_BATCH = 1000
_PEER = Path(__file__).with_name("peers") / "pybkt.py"
_UNCONSTRAINED = TrainSettings(bkt_constrained=False, bkt_shrinkage=0)


def against_pybkt(log: Path, build: Path, scratch: Path) -> dict[str, float]:
    """Each side starts from the answers in memory, in the form that it takes them."""
    answers, table = _taking_turns(log), scratch / "answers.csv"
    with table.open("w", newline="") as file:
        rows = ((answer.student_id, *answer.skills, int(answer.correct)) for answer in answers)
        csv.writer(file).writerows([("user_id", "skill_name", "correct"), *rows])
    peer = [_pybkt_python(build / "pybkt"), "-P", _PEER, table, str(_ROSTER_ANSWERS)]

    _fit(answers[:_BATCH])  # numba compiles on first use, as pyBKT did when it was installed.
    rounds = []
    for _ in range(ROUNDS):
        theirs = json.loads(subprocess.run(peer, check=True, stdout=subprocess.PIPE).stdout)
        began = time.process_time()
        fitted, model = _fit(answers)
        fit_seconds = time.process_time() - began
        roster_seconds = _roster_seconds(fitted, model, answers[:_ROSTER_ANSWERS])
        rounds.append(
            {
                "fit_speedup": theirs["fit_seconds"] / fit_seconds,
                "fit_s": fit_seconds,
                "pybkt_fit_s": theirs["fit_seconds"],
                "log_likelihood_over_pybkt": _log_likelihood(fitted, model)
                - theirs["log_likelihood"],
                "roster_speedup": theirs["roster_seconds"] / roster_seconds,
                "roster_us": roster_seconds / _ROSTER_ANSWERS * 1e6,
                "pybkt_roster_us": theirs["roster_seconds"] / _ROSTER_ANSWERS * 1e6,
            }
        )
    return {name: median(measured[name] for measured in rounds) for name in rounds[0]}


def _taking_turns(log: Path) -> list[Response]:
    """The answers with one skill, which are all that pyBKT takes, as a live class sends them."""
    given: Counter[str] = Counter()
    turns = []
    for event in read_events([log]):
        if event.type == "response" and len(event.skills) == 1:
            given[event.student_id] += 1
            turns.append((given[event.student_id], event))
    return [event for _, event in sorted(turns, key=lambda turn: turn[0])]


def _fit(answers: list[Response]) -> tuple[AnswerLog, BKT]:
    log = AnswerLog.read(answers)
    return log, fit_bkt(Task(log, _UNCONSTRAINED))


def _log_likelihood(log: AnswerLog, model: BKT) -> float:
    chances = model.predict(log.traced(model).before, log.questions)
    return float(np.log(np.where(log.correct, chances, 1 - chances)).sum())


def _roster_seconds(log: AnswerLog, model: BKT, answers: list[Response]) -> float:
    bundle = Bundle(skills=log.skills, skill_models={"bkt": model})
    engine, states = Engine([bundle], policy=PolicySettings(policy="mastery")), {}
    began = time.process_time()
    for first in range(0, len(answers), _BATCH):
        states |= engine.step(states, answers[first : first + _BATCH]).states
    return time.process_time() - began


def _pybkt_python(environment: Path) -> Path:
    python, installed = environment / "bin" / "python", environment / "installed"
    if not installed.exists():
        pip = [python, "-m", "pip", "install", "--quiet"]
        for command in (
            [sys.executable, "-m", "venv", environment],
            [*pip, "numpy", "pandas", "requests", "wheel", "scikit-learn==1.5.2"],
            # Only a build from source, beside numpy, has the compiled path.
            [*pip, "--no-deps", "--no-build-isolation", "--no-binary", "pyBKT", "pyBKT==1.4.3"],
        ):
            subprocess.run(command, check=True, stdout=sys.stderr)
        installed.touch()
    return python
