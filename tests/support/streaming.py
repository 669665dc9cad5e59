"""Checks on a running installation that several kinds of test share."""

from tests.support.comparing import compare_outputs, json_lines


def received(stack):
    """All predictions and decisions once the workers have caught up, through plain kafka-python."""
    stack.settle()
    records = stack.read(stack.topics.predictions) + stack.read(stack.topics.decisions)
    return [record.value for record in records]


def assert_equals_replay(stack, *replay_arguments):
    """Returns the outputs of the replay."""
    expected = json_lines(stack.run("replay", *replay_arguments).stdout)
    assert {output["type"] for output in expected} == {"prediction", "decision"}
    assert not compare_outputs(received(stack), expected)
    return expected
