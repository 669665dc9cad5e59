import json

from learnstream.formats.live import Rules, parse_json, parse_record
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
