import json

import pytest

from learnstream.engine.history import corrected_log
from learnstream.formats.live import Rules, parse_json
from learnstream.schemas.errors import InputError
from tests.formats.samples import json_lines, live, read, statement, summary, void


def only(document, **rules):
    [event] = parse_json(document, Rules(**rules))
    return event


def test_answered_and_selected_with_success_are_answers():
    selected = statement(result={"success": False, "duration": "PT1M2.5S"})
    selected["verb"] = {"id": "https://w3id.org/xapi/adb/verbs/selected"}
    assert (only(statement()).item, only(statement()).correct) == ("https://game.test/q1", True)
    assert (only(selected).correct, only(selected).values) == (False, {"seconds": 62.5})


def test_a_missing_success_is_not_a_wrong_answer():
    scored = statement(result={"score": {"raw": "4", "max": 5}})
    assert only(statement(result=None)).action == "answered"
    assert only(scored).values == {"score": 4, "scaled_score": 0.8}
    assert only(scored).type == "action"
    assert only(scored, pass_mark=0.8).correct


def test_other_verbs_are_actions_whatever_their_success():
    result = {"success": False, "extensions": {"https://game.test/ext/progress": "0.5"}}
    context = {"contextActivities": {"parent": [{"id": "https://game.test/level-1"}]}}
    action = only(statement(verb="progressed", result=result, context=context))
    assert (action.action, action.location) == ("progressed", "https://game.test/level-1")
    assert action.values["progress"] == 0.5


def test_all_four_kinds_of_identifier_name_a_student():
    actors = {
        "ann@school.test": {"mbox": "mailto:ann@school.test", "name": "Ann"},
        "ab" * 20: {"mbox_sha1sum": "AB" * 20},
        "https://id.test/ann": {"openid": "https://id.test/ann"},
        "https://a.test|7": {"account": {"homePage": "https://a.test", "name": "7"}},
        "https://b.test|7": {"account": {"homePage": "https://b.test", "name": "7"}},
    }
    assert [only(statement(actor=actor)).student_id for actor in actors.values()] == list(actors)


def test_an_extension_may_name_the_skills():
    context = {"extensions": {"https://game.test/ext/skills": ["slope"]}}
    assert only(statement(context=context)).skills == ("slope",)


def test_every_packaging_of_a_file_reads_alike_in_time_order(save):
    statements = [statement(2), statement(1)]
    expected = live(statements[::-1])
    for text in (
        json_lines(*statements),
        json.dumps(statements),
        "\ufeff" + json.dumps({"statements": statements, "more": ""}, indent=2),
        "".join(json.dumps({"statement": one}, indent=2) for one in statements),
    ):
        assert read(save(text)) == expected


def test_a_voided_statement_does_not_count_wherever_its_void_stands(save):
    first = save(json_lines(void(4, 1), statement(1), statement(2), statement(3)))
    second = save(json_lines(void(5, 3), void(6, 4)))
    assert list(corrected_log(read(first, second))) == live(statement(2))
    assert summary(first, second).startswith("Read 1 answer (1 right, 1 with no skill), 3 voids")
    assert "Set aside: voided events (2)" in summary(first, second)


def test_statements_without_ids_get_the_same_ones_live_and_from_a_file(save):
    statements = [statement(id=None), statement(id=None)]
    events = read(save(json_lines(*statements)))
    assert events == live(statements)
    assert events[0].event_id != events[1].event_id


def test_an_anonymous_group_is_set_aside(save):
    team = {"objectType": "Group", "member": [{"mbox": "mailto:a@b.test"}, {"openid": "urn:c"}]}
    assert "anonymous group (1)" in summary(save(json_lines(statement(actor=team))))


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"actor": {"account": {"name": "Ann"}}}, "actor: needs mbox"),
        ({"result": {"success": "perhaps"}}, "result.success"),
        ({"timestamp": "yesterday"}, "timestamp"),
        ({"object": {}}, "object.id"),
    ],
)
def test_a_bad_statement_is_named(save, parts, cause):
    with pytest.raises(InputError, match=f"log.json, line 1, record 2: {cause}"):
        read(save(json.dumps([statement(1), statement(2, **parts)], indent=1), "log.json"))
