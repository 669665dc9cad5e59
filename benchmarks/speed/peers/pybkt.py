"""Times pyBKT. Runs in pyBKT's own environment, on a table of user_id, skill_name and correct."""

import json
import sys
import time

import numpy as np
import pandas as pd
from pyBKT.fit import E_step
from pyBKT.models import Model


def main(table: str) -> None:
    if not E_step.__file__.endswith((".so", ".pyd")):
        raise SystemExit("pyBKT was installed without its compiled path; it needs a C++ compiler")
    answers = pd.read_csv(table, dtype={"user_id": str})
    answers["order_id"] = answers.index

    # One thread: OpenMP's waiting would be charged as CPU time.
    model, frame = Model(seed=0, parallel=False), answers.copy()
    began = time.process_time()
    model.fit(data=frame)
    seconds = time.process_time() - began
    scored = model.predict(data=answers.copy())
    chances = scored.correct_predictions.where(scored.correct == 1, 1 - scored.correct_predictions)

    print(json.dumps({"seconds": seconds, "log_likelihood": np.log(chances).sum()}))


if __name__ == "__main__":
    main(sys.argv[1])
