"""Prints the CPU seconds that pyBKT's Roster takes over a table of answers, one at a time.

Runs in pyBKT's own environment, on the columns user_id, skill_name and correct.
"""

import sys
import time

import pandas as pd
from pyBKT.models import Model, Roster


def main(table: str) -> None:
    answers = pd.read_csv(table, dtype={"user_id": str, "skill_name": str})
    model = Model(seed=0, num_fits=1, parallel=False)
    model.fit(data=answers.assign(order_id=answers.index))
    roster = Roster(list(answers.user_id.unique()), list(answers.skill_name.unique()), model=model)
    updates = list(zip(answers.skill_name, answers.user_id, answers.correct.tolist(), strict=True))
    began = time.process_time()
    for skill, student, correct in updates:
        roster.update_state(skill, student, correct)
    print(time.process_time() - began)


if __name__ == "__main__":
    main(sys.argv[1])
