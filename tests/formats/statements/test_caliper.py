import json

from msgspec.structs import replace

from learnstream.engine.history import corrected_log
from learnstream.formats.live import parse_json, parse_record
from learnstream.formats.rules import Rules
from learnstream.schemas.canonical import as_struct
from learnstream.tutoring.contents import Contents, CourseItem
from tests.formats.samples import attempt, caliper_event, envelope, grade, json_lines, read, summary


def test_a_grade_is_an_answer_of_the_assignee_and_not_of_the_grader():
    right, wrong = parse_json([grade(5, 5), grade(0, 5, 2, object=attempt(count=2))])
    assert (right.student_id, right.item) == ("https://school.test/ann", "https://school.test/q1")
    assert [(right.correct, right.attempt), (wrong.correct, wrong.attempt)] == [
        (True, 1),
        (False, 2),
    ]


def test_partial_credit_needs_a_pass_mark():
    assert "--pass-mark" in str(parse_json(grade(4, 5))[0])
    assert parse_json(grade(4, 5), Rules(pass_mark=0.8))[0].correct


def test_the_grade_of_a_whole_assessment_is_no_answer():
    [action] = parse_json(grade(3, 4, object=attempt("Assessment")))
    assert (action.type, action.values["scaled_score"]) == ("action", 0.75)


def test_completing_an_item_says_nothing_of_its_correctness():
    item = {"id": "https://school.test/q1", "type": "AssessmentItem"}
    [action] = parse_json(
        caliper_event(type="AssessmentItemEvent", action="Completed", object=item)
    )
    assert (action.action, action.target) == ("Completed", "https://school.test/q1")


def test_a_thin_event_finds_its_entities_in_the_envelope_or_earlier_in_the_file(save):
    thin = grade(5, 5, 2, object=attempt()["id"])
    assert parse_record(json.dumps(envelope(thin, attempt())).encode()) == parse_json(
        grade(5, 5, 2)
    )
    started = caliper_event(action="Started", generated=attempt())
    assert read(save(json_lines(started, thin)))[1].correct


def test_an_event_reads_the_same_whatever_travels_with_it():
    started = caliper_event(action="Started", generated=attempt())
    ended = caliper_event(2, action="Submitted", generated=attempt() | {"duration": "PT40M"})
    assert parse_json([started, ended])[0] == parse_json(started)[0]


def test_what_no_student_did_is_set_aside(save):
    software = caliper_event(2, actor={"id": "https://school.test", "type": "SoftwareApplication"})
    teacher = caliper_event(3, membership={"id": "urn:m", "roles": ["Instructor"]})
    path = save(json_lines(envelope(attempt(), caliper_event(), software, teacher)))
    assert len(read(path)) == 1
    assert summary(path).count("(1)") == 3


def test_nothing_is_guessed_about_what_was_graded(save):
    thin = grade(1, 1, object=attempt() | {"assignable": "https://school.test/q1"})
    assert "may be an item or a whole assessment" in str(parse_json(thin)[0])
    assert "may be an item or a whole assessment" in summary(save(json_lines(thin)))
    assert parse_json(
        thin, Rules(contents=Contents.listing({"https://school.test/q1": CourseItem()}))
    )[0].correct
    for kind, read_as in (("Assessment", "action"), ("AssessmentItem", "response")):
        described = envelope(attempt(kind)["assignable"])
        assert read(save(json_lines(thin, described)))[0].type == read_as


def test_only_assessed_work_names_a_group():
    events = parse_json([grade(1, 1, group="urn:maths"), caliper_event(2, group="urn:art")])
    assert [event.group for event in events] == ["urn:maths", None]


def test_open_edx_keeps_the_attempt_in_extensions():
    inside = {"id": "urn:try", "type": "Attempt", "extensions": attempt("Assessment", count=2)}
    score = {"score": {"id": "_:score", "scoreGiven": 0, "maxScore": 3}}
    [answer] = parse_json(grade(0, 0, object=inside, generated=score))
    assert (answer.item, answer.correct, answer.attempt) == ("https://school.test/q1", False, 2)


def test_a_later_grade_of_one_attempt_is_a_regrade_however_it_comes(save):
    first, second = grade(0, 5, 1), grade(5, 5, 2)
    answer, regrade = read(save(json_lines(second, first)))
    assert (regrade.type, regrade.target, regrade.correct) == ("regrade", answer.event_id, True)
    assert list(map(as_struct, parse_json([second, first]))) == [answer, regrade]
    apart = list(map(as_struct, [*parse_json(second), *parse_json(first)]))
    assert list(corrected_log(apart)) == [replace(answer, correct=True)]


def test_one_attempt_at_a_quiz_may_hold_the_grades_of_several_items():
    other = attempt() | {"assignable": {"id": "urn:q2", "type": "AssessmentItem"}}
    events = parse_json([grade(1, 1), grade(1, 1, 2, object=other)])
    assert len(list(corrected_log(events))) == 2
