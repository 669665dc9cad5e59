"""Fitting BKT beside compiled pyBKT, each from a pandas frame with its preparation included."""

import json
import subprocess
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import learnstream
from benchmarks.speed.peers.environments import pybkt_python
from benchmarks.speed.setup import Setup

TARGETS = {"fit_speedup": (">=", 6), "log_likelihood_over_pybkt": (">=", 0)}
ROUNDS = 3
_PEER = Path(__file__).with_name("peers") / "pybkt.py"
_AS_PYBKT = {"bkt_constrained": False, "bkt_shrinkage": 0}
_NAMES = {"student_id": "user_id", "skills": "skill_name", "correct": "correct"}


def measure(setup: Setup) -> dict[str, float]:
    """`train_bkt_s` is the general door, which also checks every row and fits four folds."""
    log = pd.read_csv(setup.public("statics/train.csv.gz"), dtype={"student_id": str})[[*_NAMES]]
    # pyBKT takes only answers with one skill.
    log = log[~log.skills.str.contains("~~", na=True)]
    log.rename(columns=_NAMES).to_csv(table := setup.scratch / "answers.csv", index=False)
    peer = [pybkt_python(setup.build), "-P", _PEER, table]

    # numba compiles on first use, as pyBKT did when it was installed.
    learnstream.train(log[:2000], only="bkt", **_AS_PYBKT)
    rounds = []
    for _ in range(ROUNDS):
        theirs = json.loads(subprocess.run(peer, check=True, stdout=subprocess.PIPE).stdout)
        began = time.process_time()
        model = learnstream.fit_bkt(log.student_id, log.skills, log.correct, **_AS_PYBKT)
        ours = time.process_time() - began
        rounds.append(
            {
                "fit_speedup": theirs["seconds"] / ours,
                "fit_s": ours,
                "pybkt_fit_s": theirs["seconds"],
            }
        )
    began = time.process_time()
    learnstream.train(log, only="bkt", **_AS_PYBKT)
    general = time.process_time() - began

    served = model.predict(log, policy="streak")
    chances = np.where(served["correct"], served["predicted"], 1 - served["predicted"])
    return {name: median(measured[name] for measured in rounds) for name in rounds[0]} | {
        "train_bkt_s": general,
        "log_likelihood_over_pybkt": float(np.log(chances).sum()) - theirs["log_likelihood"],
    }
