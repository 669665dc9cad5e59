"""`learnstream token`."""

import time
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import parse_qs

import typer
from pydantic import ValidationError

from learnstream.cli.messages import say
from learnstream.cli.operating import DataFolder, chosen_host, operate
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.errors import InputError, describe
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.web.settings import TokenSettings

if TYPE_CHECKING:
    from learnstream.hosts.host import Host, Revocation

_USUAL_HOURS = 12
_REVOKED = {
    "student": "any player's tokens under that id",
    "holder": "any tokens under that name",
    "group": "any teacher's tokens for that group",
}
_Names = list[str] | None


# One command, since the options of a group could not come before the role, as they may now.
def token(
    context: typer.Context,
    role: Annotated[
        Literal["player", "teacher", "server", "operator", "revoke"],
        typer.Argument(help="Whom it is for, or `revoke`."),
    ],
    tokens: TokenSettings,
    kafka: KafkaSettings,
    redis: RedisSettings,
    revoked: Annotated[
        str | None, typer.Argument(metavar="[TOKEN]", help="After `revoke`: a token or a link.")
    ] = None,
    course: Annotated[
        _Names, typer.Option(help="Each course that it opens. To revoke: all by default.")
    ] = None,
    student: Annotated[_Names, typer.Option(help="A player's student id.")] = None,
    holder: Annotated[
        _Names,
        typer.Option(help="Whose it is, such as a teacher's login. To revoke: in any role."),
    ] = None,
    group: Annotated[_Names, typer.Option(help="A player's group, or each of a teacher's.")] = None,
    hours: Annotated[
        float | None,
        typer.Option(
            min=0,
            help=f"How long it lasts: {_USUAL_HOURS}. To revoke: the longest that one without "
            "`iat` does.",
        ),
    ] = None,
    link: Annotated[
        str | None,
        typer.Option(help="The gateway's address: print a link that signs in to its class page."),
    ] = None,
    data: DataFolder = None,
) -> None:
    """Print a token for the gateway, or revoke tokens.

    `token revoke` ends one token. With --student, --holder or --group, it ends all that have been
    issued so far to that player, to that holder or to that group's teachers.
    """
    from learnstream.web.tokens import Grant, sign, sign_in_link

    if role == "revoke":
        subjects = {"student": student, "holder": holder, "group": group}
        if link is not None or sum(map(bool, [revoked, *subjects.values()])) != 1:
            raise InputError(
                "give one token or link, or else one of --student, --holder and --group"
            )
        if revoked and (course or hours is not None):
            raise InputError("--course and --hours go with --student, --holder or --group")
        revocations = [_of_one(revoked, tokens)] if revoked else _of_all(subjects, course, hours)
        what = next((_REVOKED[kind] for kind in subjects if subjects[kind]), "the token")

        async def run(host: "Host") -> None:
            await host.revoke(revocations)
            say(f"Revoked {what} in {host.place}. Its gateways follow within seconds.")

        operate(chosen_host(context, kafka, redis, data), run)
        if not revoked:
            # Most signers round `iat` down, so a token of this second would count as earlier.
            time.sleep(1 - time.time() % 1)
        return
    own, wrong = (student, holder) if role == "player" else (holder, student)
    if revoked or wrong or len(own or ()) > 1:
        raise InputError("a player's token names one --student, and any other at most one --holder")
    if link is not None and role == "player":
        raise InputError("--link is to the class page, which a player's token does not open")
    first, *others = course or [DEFAULT_COURSE]
    claims = {"role": role, "course": first, "other_courses": others, "groups": group or ()}
    expires = time.time() + (_USUAL_HOURS if hours is None else hours) * 3600
    secret = _secret(tokens)
    try:
        grant = Grant.model_validate(claims | {"holder": own and own[0], "expires": expires})
    except ValidationError as error:
        raise InputError(f"{describe(error)} (see --student, --group and --hours)") from None
    signed = sign(grant, secret)
    print(sign_in_link(link, signed) if link else signed)


def _of_one(given: str, tokens: TokenSettings) -> "Revocation":
    """Its signature is checked, since a token that was copied wrongly would revoke nothing."""
    from learnstream.hosts.host import Revocation
    from learnstream.web.revocations import revocation_name
    from learnstream.web.tokens import verify

    signed = parse_qs(given.partition("#")[2]).get("token", [given])[0]
    grant = verify(signed.strip(), _secret(tokens))
    one = Revocation.now(revocation_name("token", grant.token_id), grant.expires)
    return one._replace(at=grant.expires)  # Its signer's clock may be ahead.


def _of_all(
    subjects: dict[str, _Names], courses: _Names, hours: float | None
) -> list["Revocation"]:
    from learnstream.web.revocations import revocations_of

    until = None if hours is None else time.time() + hours * 3600
    return [
        one
        for kind, given in subjects.items()
        for subject in given or ()
        for course in courses or [""]
        for one in revocations_of(kind, subject, course, until)
    ]


def _secret(tokens: TokenSettings) -> str:
    if tokens.token_secret is None:
        raise InputError("set LEARNSTREAM_TOKEN_SECRET to the secret that the gateway has")
    return tokens.token_secret
