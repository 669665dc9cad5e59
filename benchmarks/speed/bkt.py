"""BKT in one process beside compiled pyBKT: fitting, and keeping a class's mastery current."""

import csv
import json
import subprocess
import time
from collections import Counter
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.speed.peers.environments import pybkt_python
from benchmarks.speed.setup import Setup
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

TARGETS = {"fit_speedup": (">=", 6), "log_likelihood_over_pybkt": (">=", 0)}
ROUNDS = 3
_ROSTER_ANSWERS = 50_000
_BATCH = 1000
_PEER = Path(__file__).with_name("peers") / "pybkt.py"
_UNCONSTRAINED = TrainSettings(bkt_constrained=False, bkt_shrinkage=0)


def measure(setup: Setup) -> dict[str, float]:
    """A fit is timed from each side's own arrays, and again with the making of those."""
    log, scratch = setup.public("statics/train.csv.gz"), setup.scratch
    # pyBKT takes only answers with one skill.
    answers = [one for one in read_events([log]) if one.type == "response" and len(one.skills) == 1]
    live, table = _taking_turns(answers), scratch / "answers.csv"
    with table.open("w", newline="") as file:
        rows = ((answer.student_id, *answer.skills, int(answer.correct)) for answer in live)
        csv.writer(file).writerows([("user_id", "skill_name", "correct"), *rows])
    peer = [pybkt_python(setup.build), "-P", _PEER, table, str(_ROSTER_ANSWERS)]

    # numba compiles on first use, as pyBKT did when it was installed.
    fit_bkt(Task(AnswerLog.read(answers[:_BATCH]), _UNCONSTRAINED))
    rounds = []
    for _ in range(ROUNDS):
        theirs = json.loads(subprocess.run(peer, check=True, stdout=subprocess.PIPE).stdout)
        began = time.process_time()
        fitted, prepared = AnswerLog.read(answers), time.process_time()
        model, ended = fit_bkt(Task(fitted, _UNCONSTRAINED)), time.process_time()
        roster_seconds = _roster_seconds(fitted, model, live[:_ROSTER_ANSWERS])
        rounds.append(
            {
                "fit_speedup": theirs["fit_seconds"] / (ended - prepared),
                "fit_s": ended - prepared,
                "pybkt_fit_s": theirs["fit_seconds"],
                "prepare_and_fit_s": ended - began,
                "pybkt_prepare_and_fit_s": theirs["whole_seconds"],
                "log_likelihood_over_pybkt": _log_likelihood(fitted, model)
                - theirs["log_likelihood"],
                "roster_speedup": theirs["roster_seconds"] / roster_seconds,
                "roster_us": roster_seconds / _ROSTER_ANSWERS * 1e6,
                "pybkt_roster_us": theirs["roster_seconds"] / _ROSTER_ANSWERS * 1e6,
            }
        )
    return {name: median(measured[name] for measured in rounds) for name in rounds[0]}


def _taking_turns(answers: list[Response]) -> list[Response]:
    """As a live class would send them."""
    given: Counter[str] = Counter()
    turns = []
    for answer in answers:
        given[answer.student_id] += 1
        turns.append((given[answer.student_id], answer))
    return [answer for _, answer in sorted(turns, key=lambda turn: turn[0])]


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
