"""Signed, expiring tokens: JSON Web Tokens under HS256, which a game's own server can also make."""

import time
from functools import lru_cache
from hashlib import sha256
from secrets import token_urlsafe
from typing import Any, Self

import jwt
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from learnstream.schemas.errors import InputError, describe
from learnstream.schemas.events import Identifier
from learnstream.web.settings import Role as Role

_ALGORITHM = "HS256"
_AUDIENCE = "learnstream"
_CLOCK_SKEW_SECONDS = 120
TOKENS_REMEMBERED = 10_000


class ExpiredError(InputError):
    """A token that was good, and whose time is up."""


class Grant(BaseModel):
    """What a token allows: a student, a teacher's groups, a server's course or every course."""

    model_config = ConfigDict(frozen=True, validate_by_name=True)

    role: Role
    course: Identifier
    other_courses: tuple[Identifier, ...] = Field(default=(), exclude=True)
    holder: Identifier | None = Field(default=None, alias="sub")
    """A player's student id, or the name by which anyone else's tokens are revoked."""
    groups: tuple[Identifier, ...] = ()
    expires: float = Field(alias="exp", allow_inf_nan=False)
    issued: float | None = Field(default=None, alias="iat")
    token_id: str = Field(default="", exclude=True)
    made_from: str | None = None
    """In the class page's cookie: the id of the token that signed in."""

    @model_validator(mode="after")
    def _has_the_scope_of_its_role(self) -> Self:
        if self.role == "player" and (not self.holder or len(self.groups) > 1):
            raise ValueError("a player's token names one student and at most one group")
        if self.role == "teacher" and not self.groups:
            raise ValueError("a teacher's token names at least one group")
        if self.role in ("server", "operator") and self.groups:
            raise ValueError(f"a token for the role {self.role} covers all groups, and names none")
        return self

    @property
    def courses(self) -> tuple[str, ...]:
        return self.course, *self.other_courses

    @property
    def link_id(self) -> str:
        """The id of the token, or for a sign-in of the token that it was made from."""
        return self.made_from or self.token_id

    def opens(self, course: str) -> bool:
        """Whether it is good in this course. An operator's `course` is only its default."""
        return self.role == "operator" or course in self.courses


def sign(grant: Grant, secret: str) -> str:
    """A new token for a grant. It differs from every other, so it can be spent on its own."""
    claims = grant.model_dump(by_alias=True, exclude_defaults=True)
    claims |= {"aud": _AUDIENCE, "exp": int(grant.expires), "jti": token_urlsafe(9)}
    if grant.other_courses:
        claims["course"] = grant.courses
    if not grant.made_from:
        claims.setdefault("iat", time.time())
    return jwt.encode(claims, secret, _ALGORITHM)


def sign_in_link(address: str, token: str) -> str:
    """The link to a gateway's class page. A browser sends what follows the # to no server."""
    return f"{address.rstrip('/')}/#token={token}"


def session_key(secret: str) -> str:
    """What signs the class page's cookies, so that a cookie is no token and a token no cookie."""
    return f"{secret}/sign-in"


def verify(token: str, secret: str) -> Grant:
    """The grant of a token that this secret signed and that is still good; else `InputError`."""
    grant = _signed_grant(token, secret)
    if grant.expires <= time.time():
        raise ExpiredError("the token has expired")
    return grant


@lru_cache(TOKENS_REMEMBERED)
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
        return Grant.model_validate(_as_fields(claims, token))
    except jwt.InvalidTokenError as error:
        raise InputError(f"the token is not valid: {error}") from None
    except ValidationError as error:
        raise InputError(f"the token is not valid: {describe(error)}") from None


def _as_fields(claims: dict[str, Any], token: str) -> dict[str, Any]:
    courses = claims.get("course")
    course, *others = courses if courses and isinstance(courses, list) else [courses]
    try:
        # One in milliseconds, say, would put the token after every revocation.
        issued = claims["iat"] if claims["iat"] < claims["exp"] else None
    except (KeyError, TypeError):
        issued = None
    # The signature is left out of the id: it has several spellings.
    token_id = sha256(token.rpartition(".")[0].encode()).hexdigest()[:32]
    return claims | {"course": course, "other_courses": others, "iat": issued, "token_id": token_id}
