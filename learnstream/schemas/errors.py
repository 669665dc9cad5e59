"""Errors whose message is meant for the user."""

from pydantic import ValidationError

_PROBLEMS_SHOWN = 5
_FIELD_NAME_SHOWN = 80


class InputError(ValueError):
    """The user's file, event, bundle or setting cannot be used. Commands exit 2."""


class OperationError(RuntimeError):
    """A server or stored state prevents the work. The message gives the remedy. Commands exit 1."""


def describe(error: ValidationError, *, skip: int = 0) -> str:
    """Name each bad field and its fault, without values. `skip` drops leading parts of a path."""
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:_PROBLEMS_SHOWN]:
        field = ".".join(str(part)[:_FIELD_NAME_SHOWN] for part in problem["loc"][skip:])
        message = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{field}: {message}" if field else message)
    return "; ".join(problems)
