"""Turns a command's settings parameters into flags, so that each option is declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_origin

import typer
from pydantic import ValidationError

from learnstream.schemas.errors import InputError, describe
from learnstream.schemas.settings import EngineSettings, PolicySettings, Settings

ENVIRONMENT_PREFIX = "LEARNSTREAM_"


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter that is a `Settings` with one flag for each of its fields."""
    plain: list[inspect.Parameter] = []
    groups: dict[str, type[Settings]] = {}
    for parameter in inspect.signature(command).parameters.values():
        kind = parameter.annotation
        if get_origin(kind) is None and inspect.isclass(kind) and issubclass(kind, Settings):
            groups[parameter.name] = kind
        else:
            plain.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
    flags = {name: _flag(group, name) for group in groups.values() for name in _fields(group)}

    @functools.wraps(command)
    def run(**given: Any) -> None:
        settings = {name: _build(group, given) for name, group in groups.items()}
        command(**{parameter.name: given[parameter.name] for parameter in plain}, **settings)

    parameters = [*plain, *flags.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _flag(group: type[Settings], name: str) -> inspect.Parameter:
    field = group.model_fields[name]
    declared_by = next(base for base in reversed(group.__mro__) if name in _fields(base))
    only_turns_on = field.annotation is bool and field.default is False
    by_course = group is EngineSettings and name in PolicySettings.model_fields
    option = typer.Option(
        *([f"--{name.replace('_', '-')}"] if only_turns_on else []),
        help=field.description,
        show_default=str(field.default) if by_course else True,
        metavar=getattr(field.annotation, "__name__", "").upper() if by_course else None,
        envvar=ENVIRONMENT_PREFIX + name.upper(),
        show_envvar=False,
        rich_help_panel=inspect.cleandoc(declared_by.__doc__ or "").partition("\n")[0].rstrip("."),
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if by_course else field.default,
        annotation=Annotated[list[str] if by_course else field.annotation, option],
    )


def _fields(kind: type) -> dict[str, Any]:
    fields = kind.model_fields if issubclass(kind, Settings) else {}
    return {name: field for name, field in fields.items() if not field.exclude}


def _build(group: type[Settings], given: dict[str, Any]) -> Settings:
    try:
        return group(**{name: given[name] for name in _fields(group) if given[name] is not None})
    except ValidationError as error:
        raise InputError(f"bad option: {describe(error)}") from None
