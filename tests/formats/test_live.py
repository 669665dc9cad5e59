import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from learnstream.formats.live import MAX_RECORD_BYTES, Rules, VoidError, parse_json, parse_record
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import dump_event, parse_event
from tests.formats.samples import caliper_event, envelope, grade, native, statement, void


def parse(document, *more):
    return parse_record(json.dumps(document).encode(), *more)


def test_one_bad_member_does_not_lose_its_neighbours():
    members = [caliper_event(1), caliper_event(2, actor=None), 7, statement(), native()]
    for document in (members, envelope(*members)):
        faults = [isinstance(result, InputError) for result in parse(document)]
        assert faults == [False, True, True, False, False]
    assert str(parse(members)[1]).startswith("event 2: actor")


def test_a_live_void_is_for_its_targets_student_where_the_record_shows_them():
    by_teacher = void(2, 1) | {"actor": {"mbox": "mailto:teacher@school.test"}}
    answer, taken_back = parse([by_teacher, statement(1)])
    assert (taken_back.student_id, taken_back.target) == (answer.student_id, answer.event_id)
    [open_void] = parse(by_teacher)
    assert isinstance(open_void, VoidError)
    assert open_void.void_for("ann@school.test") == taken_back


def test_rules_apply_to_every_format():
    for document in (native(item="p1"), [native(item="p1")], statement(), grade(1, 1)):
        assert parse(document, Rules("maths"))[0].course == "maths"
    assert parse(native(course="art"), Rules("maths"))[0].course == "art"


def test_a_statement_with_no_id_and_no_time_is_named_by_its_delivery():
    bare = statement(id=None, timestamp=None)
    first, again, other = (parse(bare, Rules(), origin)[0].event_id for origin in "aab")
    assert first == again != other
    assert isinstance(parse(bare)[0], InputError)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (b"", "empty"),
        (b"[]", "empty"),
        (b"\xff\xfe", "invalid JSON"),
        (b"[" * 100_000, "recursion limit"),
        (b" " * MAX_RECORD_BYTES + b"{}", "the limit is 1048576"),
        (b"[" + b"0," * 10_000 + b"0]", "the limit is 10000"),
        (json.dumps(native(values={f"v{n}": "x" * 999 for n in range(99)})).encode(), "65536"),
        (json.dumps(native(values={"v": float("nan")})).encode(), "values.v: must be a finite"),
        (json.dumps(native(type="erase")).encode(), "erase"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_record_gives_one_cause(record, cause):
    [refusal] = parse_record(record)
    assert isinstance(refusal, InputError)
    assert cause in str(refusal)


def paths(document, path=()):
    yield path
    if isinstance(document, dict):
        for name, inner in document.items():
            yield from paths(inner, (*path, name))


def replaced(document, path, value):
    return document | {path[0]: replaced(document[path[0]], path[1:], value)} if path else value


FULL_STATEMENT = statement(
    actor={"objectType": "Group", "member": [], "account": {"homePage": "h", "name": "n"}},
    result={"score": {"raw": 1, "min": 0, "max": 2}, "duration": "PT1S", "extensions": {"e": 1}},
    context={"contextActivities": {"parent": []}, "extensions": {"skills": "a"}, "team": {}},
)
SPOTS = [
    (document, path)
    for document in (
        FULL_STATEMENT,
        statement(),
        void(2, 1),
        grade(1, 1),
        caliper_event(),
        native(),
    )
    for path in paths(document)
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("id"), inner),
    max_leaves=3,
)


@settings(max_examples=25)
@given(JSON)
def test_any_value_in_any_place_gives_a_sound_event_or_a_cause(value):
    for document, path in SPOTS:
        for result in parse_json(replaced(document, path, value), Rules(pass_mark=0.5)):
            assert isinstance(result, InputError) or parse_event(dump_event(result)) == result


def test_live_reading_does_not_import_polars(save):
    script = (
        "import sys; from learnstream.formats.live import load_rules, parse_record;"
        "from learnstream.schemas.reading import RecordSettings;"
        "rules = load_rules(RecordSettings(item_skills=sys.argv[1]));"
        "[event] = parse_record(sys.argv[2].encode(), rules);"
        "print(rules.items[event.item].skills, 'polars' in sys.modules)"
    )
    arguments = [save("item,skills\nhttps://game.test/q1,a\n"), json.dumps(statement())]
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    assert output == "('a',) False\n"
