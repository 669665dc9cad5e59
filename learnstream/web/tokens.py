"""Signed, expiring tokens: JSON Web Tokens under HS256, which a game's own server can also make."""

import time
from functools import lru_cache
from hashlib import sha256
from secrets import token_urlsafe
from typing import Self

import jwt
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from learnstream.schemas.errors import InputError, describe
from learnstream.schemas.events import Identifier
from learnstream.web.settings import Role as Role

_ALGORITHM = "HS256"
_AUDIENCE = "learnstream"
_CLOCK_SKEW_SECONDS = 120
_TOKENS_REMEMBERED = 10_000


class ExpiredError(InputError):
    """A token that was good, and whose time is up."""


class Grant(BaseModel):
    """What a token allows: a student, a teacher's groups, a server's course or every course."""

    model_config = ConfigDict(frozen=True, validate_by_name=True)

    role: Role
    course: Identifier
    student_id: Identifier | None = Field(default=None, alias="sub")
    groups: tuple[Identifier, ...] = ()
    expires: float = Field(alias="exp", allow_inf_nan=False)

    @model_validator(mode="after")
    def _has_the_scope_of_its_role(self) -> Self:
        if self.role == "player" and (not self.student_id or len(self.groups) > 1):
            raise ValueError("a player's token names one student and at most one group")
        if self.role == "teacher" and not self.groups:
            raise ValueError("a teacher's token names at least one group")
        if self.role in ("server", "operator") and self.groups:
            raise ValueError(f"a token for the role {self.role} covers all groups, and names none")
        return self

    def opens(self, course: str) -> bool:
        """Whether it is good in this course. An operator's `course` is only its default."""
        return self.role == "operator" or course == self.course


def sign(grant: Grant, secret: str) -> str:
    """A new token for a grant. It differs from every other, so it can be spent on its own."""
    claims = grant.model_dump(by_alias=True, exclude_defaults=True)
    claims |= {"aud": _AUDIENCE, "exp": int(grant.expires), "jti": token_urlsafe(9)}
    return jwt.encode(claims, secret, _ALGORITHM)


def sign_in_link(address: str, token: str) -> str:
    """The link to a gateway's class page. A browser sends what follows the # to no server."""
    return f"{address.rstrip('/')}/#token={token}"


def session_key(secret: str) -> str:
    """What signs the class page's cookies, so that a cookie is no token and a token no cookie."""
    return f"{secret}/session"


def token_id(token: str) -> str:
    """What a spent token is known by. The signature is left out: it has several spellings."""
    return sha256(token.rpartition(".")[0].encode()).hexdigest()[:32]


def verify(token: str, secret: str) -> Grant:
    """The grant of a token that this secret signed and that is still good; else `InputError`."""
    grant = _signed_grant(token, secret)
    if grant.expires <= time.time():
        raise ExpiredError("the token has expired")
    return grant


@lru_cache(_TOKENS_REMEMBERED)
def _signed_grant(token: str, secret: str) -> Grant:
    try:
        # A signer whose clock runs ahead would otherwise make tokens that are refused at first.
        claims = jwt.decode(
            token,
            secret,
            [_ALGORITHM],
            audience=_AUDIENCE,
            leeway=_CLOCK_SKEW_SECONDS,
            options={"verify_iat": False, "verify_exp": False},
        )
        return Grant.model_validate(claims)
    except jwt.InvalidTokenError as error:
        raise InputError(f"the token is not valid: {error}") from None
    except ValidationError as error:
        raise InputError(f"the token is not valid: {describe(error)}") from None
