"""What every feature of the online model promises, and adding one as the docs say."""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from random import Random

import msgspec
import numpy as np
import pytest

import learnstream
from learnstream.engine.engine import Engine
from learnstream.models.bundle_files import load_bundle, save_bundle
from learnstream.models.online import rows
from learnstream.models.online.features import FEATURES, NAMES
from learnstream.models.online.parameters import Evidence
from learnstream.schemas.event_structs import ResponseStruct
from tests.engine.helpers import after
from tests.engine.test_stored_formats import FIXTURES
from tests.models.online.classes import class_log, played

PACKAGE = Path(learnstream.__file__).parent
TRAINED = load_bundle(FIXTURES / "bundle-1")
each_feature = pytest.mark.parametrize("column", range(len(FEATURES)), ids=NAMES)


@cache
def varied_log():
    """Answers with any number of skills, after rests of every length, some with no item or time."""
    random, now, events = Random(0), 0, []
    for number in range(3000):
        now += random.choice([1, 1, 1, 30, 600, 40_000])
        answer = ResponseStruct(
            event_id=str(number),
            student_id=f"s{random.randrange(10)}",
            item=random.choice([None, *"abcdef", *TRAINED.items.names[:6]]),
            skills=tuple(
                random.sample(
                    ["new", "newer", *TRAINED.skills.names], random.choice([0, 1, 1, 1, 2, 3])
                )
            ),
            correct=random.random() < 0.65,
            timestamp=after(now) if random.random() < 0.9 else None,
        )
        events.append(answer)
    return events


@cache
def on_trained():
    """The features of each answer on top of a trained bundle, and the weights learnt from them."""
    engine = Engine([TRAINED])
    learnt = played(varied_log(), engine).learnt
    pieces = engine.step({}, varied_log(), learnt).evidence
    read = (msgspec.msgpack.decode(one, type=tuple[str, str, Evidence])[2] for one in pieces)
    answers = np.frombuffer(b"".join(one.answers for one in read), rows.ANSWER_EVIDENCE)
    return answers["features"], learnt.tables("default")["weights"]


@each_feature
def test_a_feature_is_small_and_says_something_that_no_other_does(column):
    features, _ = on_trained()
    own = features[:, column]
    assert 0 < abs(own).max() < 15
    assert (features == own[:, None]).all(axis=0).sum() == NAMES.count(NAMES[column]) == 1


@each_feature
def test_a_features_weight_is_learnt_and_stays_within_its_bounds(column):
    feature, learnt = FEATURES[column], on_trained()[1][column]
    assert learnt["term"] == feature.name
    assert learnt["weight"] not in (0, feature.prior.mean)
    low, high = feature.prior.bounds
    assert low <= feature.prior.mean <= high
    assert low <= starter_weights()[feature.name] <= high


@cache
def starter_weights():
    table = played(varied_log()).learnt.tables("default")["weights"]
    return {row["term"]: row["weight"] for row in table}


WITH_THE_EXAMPLE = """
import json, sys
from pathlib import Path
from random import Random
from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learner, Learnt
from learnstream.models.bundle_files import load_bundle
from learnstream.schemas.event_structs import ResponseStruct

def weights(learnt):
    return {row["term"]: row["weight"] for row in learnt.tables("default")["weights"]}

engine, random = Engine(), Random(0)
learner = Learner(engine)
slow_starters = [
    ResponseStruct(
        event_id=str(turn), student_id=str(student), skills=(f"skill-{random.randrange(9)}",),
        correct=random.random() < (0.3 if turn < 5 else 0.8),
    )
    for student in range(200) for turn in range(20)
]
engine.step({}, slow_starters, learner)
earlier = Learnt(Engine([load_bundle(Path(sys.argv[1]))]))
print(json.dumps([engine.describe()["starter"], weights(learner.learnt), weights(earlier)]))
"""


def test_the_feature_in_the_docs_is_learnt_under_a_new_id_and_earlier_bundles_open(tmp_path):
    earlier = played(class_log()).learnt
    save_bundle(earlier.bundle("default"), tmp_path / "earlier")
    page = (PACKAGE.parent / "docs" / "extending.md").read_text("utf-8")
    function, listing = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:2]
    line = listing.splitlines(keepends=True)[-2]
    shutil.copytree(PACKAGE, tmp_path / "learnstream", ignore=shutil.ignore_patterns("__pycache__"))
    source, opening = tmp_path / "learnstream/models/online/features.py", "\nFEATURES = (\n"
    source.write_text(
        source.read_text("utf-8").replace(opening, function + opening + line), "utf-8"
    )

    printed = subprocess.check_output(
        [sys.executable, "-c", WITH_THE_EXAMPLE, "earlier"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")},
    )
    starter, learnt, opened = json.loads(printed)
    assert learnt["first_answers"] < -0.5
    assert starter != Engine().describe()["starter"]
    kept = {row["term"]: row["weight"] for row in earlier.tables("default")["weights"]}
    assert opened == kept | {"first_answers": 0.0}
