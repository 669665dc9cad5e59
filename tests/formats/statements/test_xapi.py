import json

import pytest
from msgspec.json import encode

from learnstream.engine.history import corrected_log
from learnstream.formats.live import Rules, parse_json
from learnstream.formats.read import read_events
from learnstream.schemas.canonical import as_struct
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


def question(number, **definition):
    return {"id": f"https://game.test/q{number}", "definition": definition}


@pytest.fixture
def both_ways(save):
    """The events of some statements, which must be the same live and from a file."""

    def events(*statements):
        from_file = read(save(json_lines(*statements)))
        assert from_file == live(list(statements))
        return from_file

    return events


def test_checking_again_or_sending_again_under_a_new_id_is_no_first_attempt(both_ways):
    again = statement(2) | {"id": statement(9)["id"]}
    next_day = statement(3, timestamp="2026-02-01T09:00:00Z")
    events = both_ways(statement(1, result={"success": False}), statement(2), again, next_day)
    assert [event.attempt for event in events] == [1, 2, 3, 1]


@pytest.mark.parametrize(("stated", "attempt"), [(3, 3), ("2", 2), (70_123, 1), ("a1", 1)])
def test_a_stated_attempt_wins_unless_it_is_only_a_key(both_ways, stated, attempt):
    extensions = {"http://id.tincanapi.com/extension/attempt-id": stated}
    assert both_ways(statement(object=question(1, extensions=extensions)))[0].attempt == attempt


def test_publishing_leaves_open_attempts_to_the_engine(save):
    reading = read_events(save(json_lines(statement(1), statement(2))))
    sent = map(encode, reading.structs(numbered=False))
    assert [json.loads(one)["attempt"] for one in sent] == [None, None]


@pytest.mark.parametrize(
    "container",
    [
        question(9, interactionType="compound"),
        question(9, interactionType="other") | {"objectType": "GroupActivity"},
        question(9, type="http://adlnet.gov/expapi/activities/assessment"),
    ],
)
def test_the_total_of_a_container_is_an_action(both_ways, save, container):
    [total] = both_ways(statement(object=container))
    assert (total.type, total.target) == ("action", container["id"])
    assert "totals of several questions (1)" in summary(
        save(json_lines(statement(object=container)))
    )


def test_the_parent_of_answered_questions_is_a_container_unless_it_is_a_question_too(both_ways):
    child = statement(1, context={"contextActivities": {"parent": question(9)}})
    assert both_ways(child, statement(2, object=question(9)))[1].type == "action"
    asked = question(9, interactionType="choice")
    assert both_ways(child, statement(2, object=asked))[1].type == "response"


def test_every_parent_and_grouping_of_answered_questions_is_a_container(both_ways):
    around = {"parent": [question(7), question(8)], "grouping": [question(9), question(1)]}
    child = statement(1, object=question(1), context={"contextActivities": around})
    totals = [statement(number, object=question(number)) for number in (7, 8, 9)]
    assert [one.type for one in both_ways(child, *totals)] == ["response"] + ["action"] * 3


def test_open_edx_and_scorm_verbs_are_answers_once(both_ways, save):
    problem = question(1, type="http://adlnet.gov/expapi/activities/cmi.interaction")
    statements = [
        statement(1, "attempted", object=problem),
        statement(2, "evaluated", object=problem),
        statement(3, "evaluated", object=question(2)),
        statement(4, "responded", object=question(3)),
    ]
    assert [one.type for one in both_ways(*statements)] == ["action", "response"] * 2
    assert "results under the verb 'attempted' (1)" in summary(save(json_lines(*statements)))


def test_full_marks_and_zero_need_no_pass_mark_and_the_summary_names_the_rest(both_ways, save):
    scored = [
        statement(raw + 1, object=question(raw), result={"score": {"raw": raw, "max": 2}})
        for raw in range(3)
    ]
    assert [getattr(one, "correct", None) for one in both_ways(*scored)] == [False, None, True]
    assert "partial scores, which need --pass-mark (1)" in summary(save(json_lines(*scored)))
    assert "No answers: no statement is `answered`" in summary(
        save(json_lines(statement(1, "ran")))
    )


def test_a_group_is_its_identifier_and_a_page_view_names_none(both_ways):
    def team(school):
        return {"name": "7a", "account": {"homePage": school, "name": "1"}}

    events = both_ways(
        statement(1, context={"team": team("east")}),
        statement(2, context={"contextGroups": [{"group": team("west")}]}),
        statement(3, "progressed", context={"team": {"name": "7a"}}),
        statement(4, "viewed", context={"team": team("north")}),
    )
    assert [event.group for event in events] == ["east|1", "west|1", "7a", None]


def test_whatever_is_done_with_a_page_or_a_video_moves_nobody(both_ways):
    team = {"team": {"name": "7a"}}
    page = question(1, type="http://activitystrea.ms/schema/1.0/page")
    video = question(2, type="https://w3id.org/xapi/video/activity-type/video")
    events = both_ways(
        statement(1, "visited", context=team),
        statement(2, "launched", object=page, context=team),
        statement(3, "paused", object=video, context=team),
        statement(4, "answered", object=video, context=team),
    )
    assert [event.group for event in events] == [None, None, None, "7a"]


def test_the_location_is_the_quiz_and_not_the_attempt_at_it(both_ways):
    parents = [question(8, type="http://adlnet.gov/expapi/activities/attempt"), question(9)]
    [answer] = both_ways(statement(context={"contextActivities": {"parent": parents}}))
    assert answer.location == question(9)["id"]


def test_a_trackers_bare_name_and_text_success_are_read_from_files_with_notes(save):
    loose = statement(actor={"name": "Player 1"}, result={"success": "False"})
    [answer] = read(path := save(json_lines(loose)))
    assert (answer.student_id, answer.correct) == ("Player 1", False)
    assert "only a name" in summary(path)
    assert "written as text" in summary(path)
    assert "actor: needs" in str(only(loose))


def test_a_teachers_void_in_another_file_is_the_students(save):
    by_teacher = save(json_lines(void(2, 1) | {"actor": {"mbox": "mailto:teacher@school.test"}}))
    events = read(by_teacher, save(json_lines(statement(1))))
    assert [(one.type, one.student_id) for one in events] == [
        ("response", "ann@school.test"),
        ("void", "ann@school.test"),
    ]
    assert "whose target is in none of the files" in summary(by_teacher)


def test_a_stated_first_attempt_sent_again_under_a_new_id_counts_once(save):
    first = statement(context={"extensions": {"http://id.tincanapi.com/extension/attempt-id": 1}})
    again = first | {"id": statement(2)["id"]}
    assert summary(save(json_lines(first, again))).startswith("Read 1 answer")
    events = [as_struct(only(first)), as_struct(only(again))]
    assert list(corrected_log(events)) == events[:1]


@pytest.mark.parametrize(("second", "noted"), [("3 + 3?", True), ("1 + 1?", False)])
def test_two_questions_under_one_id_get_a_note(save, second, noted):
    asked = (
        statement(n, object={"id": "urn:q", "definition": {"description": {"en": text}}})
        for n, text in enumerate(["1 + 1?", second])
    )
    assert ("may count as retries: urn:q" in summary(save(json_lines(*asked)))) == noted
