"""Outputs as a worker would publish them."""

from learnstream.client import Tombstone
from learnstream.schemas.outputs import Decision, Prediction, dump_output
from learnstream.schemas.topics import decision_key, student_key


def prediction(seq, student="ada", *, generation=1, course="default"):
    return Prediction(
        course=course,
        student_id=student,
        event_id=f"e{seq}",
        generation=generation,
        seq=seq,
        model="m",
    )


def decision(seq, student="ada", *, skill="slope", stop=True, **fields):
    return Decision(
        **prediction(seq, student, **fields).model_dump(exclude={"type"}),
        skill=skill,
        stop=stop,
        reason="mastered" if stop else None,
        policy="calibrated",
        attempts=seq,
        p_correct=0.9,
        p_mastery=None,
    )


def tombstone(student="ada", skill="slope"):
    return Tombstone(key=decision_key("default", student, skill))


def emit(stack, *outputs):
    """Publish outputs of one topic, all on one partition so that tests can rely on their order."""
    is_prediction = isinstance(outputs[0], Prediction)
    keys = iter([_key(output) for output in outputs])
    stack.send(
        stack.topics.predictions if is_prediction else stack.topics.decisions,
        [None if isinstance(output, Tombstone) else dump_output(output) for output in outputs],
        key=lambda _: next(keys),
        partition=lambda _: 0,
    )


def _key(output):
    if isinstance(output, Tombstone):
        return output.key
    if isinstance(output, Decision):
        return decision_key(output.course, output.student_id, output.skill)
    return student_key(output.course, output.student_id)
