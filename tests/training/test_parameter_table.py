import csv
import io

import pytest

from learnstream.engine.engine import Engine
from learnstream.hosts.memory import MemoryHost
from learnstream.models.bundle import Bundle
from learnstream.models.online.features import NAMES
from learnstream.schemas.errors import InputError
from learnstream.training.parameter_table import (
    TABLES,
    bundle_from_bkt_table,
    parameter_table,
    write_csv,
)
from tests.engine.helpers import answers
from tests.training.answers import served, simulated_answers, trained

HEADER = "skill,prior,learn,guess,slip\n"


def read(tmp_path, text):
    (tmp_path / "bkt.csv").write_bytes(text.encode())
    return bundle_from_bkt_table(tmp_path / "bkt.csv", "default")


def test_known_parameters_are_served_and_other_skills_get_the_starters(tmp_path):
    bundle = read(tmp_path, HEADER + "slope,0.5,0.2,0.3,0.1\n")
    known, other = served(bundle, answers("1") + answers("1", start=1, skills=("area",)))
    assert (known.response.predicted, known.response.known) == (0.6, True)
    assert (other.response.predicted, other.response.known) == (0.4125, False)


def test_a_table_saved_by_a_spreadsheet_reads_the_same(tmp_path):
    saved = "\ufeffSkill ;Prior;Learn;Guess;Slip;Forget\r\n\r\n007;0,5;0,2;0,3;0,1;\r\n"
    clean = parameter_table(read(tmp_path, HEADER + "007,0.5,0.2,0.3,0.1\n"), "bkt")
    assert parameter_table(read(tmp_path, saved), "bkt") == clean


def test_an_exported_table_holds_no_formula_and_reads_back_exactly(tmp_path):
    skills = ("=1+1", "'=1+1", "-x", "@a", "'quoted", "a,b", "NA", "面积")
    bundle = trained(answers("0110111", skills=skills), only="bkt", bkt_forgetting=True).bundle
    table, text = parameter_table(bundle, "bkt"), io.StringIO()
    write_csv(table, text)
    assert not any(row[0][0] in "=+-@" for row in csv.reader(text.getvalue().splitlines()))
    assert parameter_table(read(tmp_path, text.getvalue()), "bkt") == table


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER, "no rows"),
        ("skill,prior,learn,guess,slip,forgets\nslope,0.1,0.1,0.1,0.1,0.1\n", "'forgets' forget"),
        ("skill,prior,learn,guess\nslope,0.1,0.1,0.1\n", "slip"),
        (HEADER + "slope,25,0.1,0.1,0.1\n", "2: prior is 25, and must be from 0 to 1"),
        (HEADER + "slope,0.1,,0.1,0.1\n", "2: learn"),
        (HEADER + "slope,0.1,nan,0.1,0.1\n", "2: learn"),
        (HEADER + ",0.1,0.1,0.1,0.1\n", "2: skill is empty"),
        (HEADER + "slope,0.1,0.1,0.6,0.6\n", "a wrong answer would count for more"),
        (HEADER + "a,0.1,0.1,0.1,0.1\na,0.2,0.1,0.1,0.1\n", "3: an earlier row gives 'a'"),
    ],
)
def test_a_bad_table_is_refused_with_its_row_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_every_table_has_a_row_for_each_name():
    bundle = trained(simulated_answers(3), only="bkt,pfm,logistic", bkt_per_item=True).bundle
    replay = MemoryHost(Engine([bundle]))
    list(replay.run(simulated_answers(10, seed=1)))
    bundle = replay.learnt.bundle(bundle.course)
    rows = {name: {*map(len, parameter_table(bundle, name).values())} for name in TABLES}
    assert rows == {
        **{name: {5} for name in ("bkt", "pfm", "skills")},
        **{name: {24} for name in ("bkt-items", "items")},
        "blend": {4},
        "learnt-items": {24},
        "learnt-skills": {4},
        "learnt-weights": {len(NAMES)},
    }


@pytest.mark.parametrize("name", ["pfm", "items", "bkt-items", "weights"])
def test_a_table_that_the_bundle_lacks_is_refused(name):
    with pytest.raises(InputError, match="no "):
        parameter_table(Bundle(), name)
