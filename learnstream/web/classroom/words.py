"""Stops in a teacher's words."""

from collections.abc import Sequence

from learnstream.engine.state import SkillState
from learnstream.runtime.trail import Step
from learnstream.schemas.outputs import Reason
from learnstream.schemas.settings import PolicySettings


def stop_history(policy: PolicySettings, steps: Sequence[Step], skill: SkillState) -> list[str]:
    """A sentence for each time that practice on one skill stopped or went on again."""
    sentences: list[str] = []
    # Where the trail has lost the first answers, it does not show when an early stop began.
    held = steps[0].reason if steps and steps[0].attempts > 1 else None
    for step in steps:
        if step.reason and step.reason != held:
            sentences.append(_stopped(policy, step.reason, step.attempts))
        elif held and step.correct is None:
            sentences.append("Practice was resumed, and the count of answers began again.")
        elif held and not step.reason:
            sentences.append(
                f"Practice went on at answer {step.attempts}: newer answers spoke against the stop."
            )
        held = step.reason
    last = skill.decision
    if last and last.reason and not (steps and steps[0].seq < last.seq <= steps[-1].seq):
        current = _stopped(policy, last.reason, last.attempts)
        sentences += [current] * (current not in sentences)
    return sentences


def _stopped(policy: PolicySettings, reason: Reason, attempts: int) -> str:
    return f"Stopped after {attempts} answer{'s' * (attempts != 1)}: {_why(policy, reason)}"


def _why(policy: PolicySettings, reason: Reason) -> str:
    if reason == "wheel_spinning":
        return (
            f"at most {policy.spinning_rights} of the last {policy.spinning_window} were right, "
            f"and never {policy.streak} in a row. More of the same is unlikely to help."
        )
    if reason == "plateau":
        return "further answers would hardly change what is expected. This is not mastery."
    if reason == "limit":
        return f"the limit of {policy.attempt_limit} was reached without mastery."
    if policy.policy == "streak":
        return f"mastered, with {policy.streak} right in a row."
    if policy.policy == "mastery":
        return f"mastered, with more than {policy.mastery_threshold:.0%} certainty."
    return (
        f"mastered. At least {policy.mastered_forecast:.0%} of the next answers should be right, "
        f"or the last {policy.mastered_streak} were."
    )
