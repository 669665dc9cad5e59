"""`learnstream token`."""

import time
from typing import Annotated

import typer
from pydantic import ValidationError

from learnstream.schemas.errors import InputError, describe
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.web.settings import Role, TokenSettings


def token(
    role: Annotated[Role, typer.Argument(help="Whom it is for.")],
    tokens: TokenSettings,
    course: Annotated[str, typer.Option(help="The one course that it opens.")] = DEFAULT_COURSE,
    student: Annotated[str | None, typer.Option(help="A player's student id.")] = None,
    group: Annotated[
        list[str] | None, typer.Option(help="A player's group, or each of a teacher's.")
    ] = None,
    hours: Annotated[float, typer.Option(min=0, help="How long it is good for.")] = 12,
    link: Annotated[
        str | None,
        typer.Option(help="The gateway's address: print a link that signs in to its class page."),
    ] = None,
) -> None:
    """Print a token for the gateway: a player's, teacher's, game server's or operator's."""
    from learnstream.web.tokens import Grant, sign, sign_in_link

    if tokens.token_secret is None:
        raise InputError("set LEARNSTREAM_TOKEN_SECRET to the secret that the gateway has")
    if student is not None and role != "player":
        raise InputError("--student is for a player's token")
    if link is not None and role == "player":
        raise InputError("--link is to the class page, which a player's token does not open")
    claims = {"role": role, "course": course, "student_id": student, "groups": group or ()}
    try:
        grant = Grant.model_validate(claims | {"expires": time.time() + hours * 3600})
    except ValidationError as error:
        raise InputError(f"{describe(error)} (see --student, --group and --hours)") from None
    signed = sign(grant, tokens.token_secret)
    print(sign_in_link(link, signed) if link else signed)
