"""Times pyBKT. Runs in pyBKT's own environment, on a table of user_id, skill_name and correct."""

import json
import sys
import time

import numpy as np
import pandas as pd
from pyBKT.fit import E_step
from pyBKT.models import Model, Roster


class Timed(Model):
    """Notes how much of a fit goes into turning the table into arrays."""

    def _data_helper(self, *arguments: object, **options: object) -> object:
        began = time.process_time()
        arrays = super()._data_helper(*arguments, **options)
        self.preparing_seconds = time.process_time() - began
        return arrays


def main(table: str, roster_answers: int) -> None:
    if not E_step.__file__.endswith((".so", ".pyd")):
        raise SystemExit("pyBKT was installed without its compiled path; it needs a C++ compiler")
    answers = pd.read_csv(table, dtype={"user_id": str})
    answers["order_id"] = answers.index

    # One thread: OpenMP's waiting would be charged as CPU time.
    model, frame = Timed(seed=0, parallel=False), answers.copy()
    began = time.process_time()
    model.fit(data=frame)
    whole_seconds, preparing_seconds = time.process_time() - began, model.preparing_seconds
    scored = model.predict(data=answers.copy())
    chances = scored.correct_predictions.where(scored.correct == 1, 1 - scored.correct_predictions)

    roster = Roster(list(answers.user_id.unique()), list(answers.skill_name.unique()), model=model)
    first = answers[:roster_answers]
    updates = list(zip(first.skill_name, first.user_id, first.correct.tolist(), strict=True))
    began = time.process_time()
    for skill, student, correct in updates:
        roster.update_state(skill, student, correct)
    roster_seconds = time.process_time() - began

    measured = {
        "fit_seconds": whole_seconds - preparing_seconds,
        "whole_seconds": whole_seconds,
        "log_likelihood": np.log(chances).sum(),
        "roster_seconds": roster_seconds,
    }
    print(json.dumps(measured))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
