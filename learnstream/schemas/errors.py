"""Errors whose message is meant for the user."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pydantic import ValidationError

_PROBLEMS_SHOWN = 5
_FIELD_NAME_SHOWN = 80
_called_from_python = ContextVar("called_from_python", default=False)


class InputError(ValueError):
    """The user's file, event, bundle or setting cannot be used. Commands exit 2."""


class StaleError(InputError):
    """The course is no longer the one that a change was made for."""


class OperationError(RuntimeError):
    """A server or stored state prevents the work. The message gives the remedy. Commands exit 1."""


def option(name: str, value: object = None) -> str:
    """An option as this user would write it, for a message: a flag, or in Python a keyword.

    >>> option("time_zone", "UTC"), option("day_first", True), option("learn", False)
    ('--time-zone UTC', '--day-first', '--no-learn')
    >>> with naming_keywords():
    ...     option("time_zone"), option("column", {"student_id": "user"})
    ('time_zone=', "column={'student_id': 'user'}")
    """
    if _called_from_python.get():
        return f"{name}={'' if value is None else repr(value)}"
    flag = f"--{'no-' if value is False else ''}{name.replace('_', '-')}"
    if isinstance(value, dict):
        return " ".join(f"{flag} {shlex.quote(f'{key}={part}')}" for key, part in value.items())
    return flag if value is None or isinstance(value, bool) else f"{flag} {shlex.quote(str(value))}"


@contextmanager
def naming_keywords() -> Iterator[None]:
    """A block, or a decorated function of the Python API, in which `option` gives keywords."""
    before = _called_from_python.set(True)
    try:
        yield
    finally:
        _called_from_python.reset(before)


def describe(error: ValidationError, *, skip: int = 0) -> str:
    """Name each bad field and its fault, without values. `skip` drops leading parts of a path."""
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:_PROBLEMS_SHOWN]:
        field = ".".join(str(part)[:_FIELD_NAME_SHOWN] for part in problem["loc"][skip:])
        message = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{field}: {message}" if field else message)
    return "; ".join(problems)
