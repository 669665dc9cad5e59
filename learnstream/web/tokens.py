"""Signed, expiring tokens: JSON Web Tokens under HS256, which a game's own server can also make."""

from typing import Literal, Self

import jwt
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from learnstream.schemas.errors import InputError, describe
from learnstream.schemas.events import Identifier

Role = Literal["player", "teacher", "server"]

_ALGORITHM = "HS256"
_AUDIENCE = "learnstream"


class Grant(BaseModel):
    """What a token says: a player is one student, a teacher has groups, a server a whole course."""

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
        if self.role == "server" and self.groups:
            raise ValueError("a server's token covers its whole course, so it names no group")
        return self


def sign(grant: Grant, secret: str) -> str:
    """The token for a grant."""
    claims = grant.model_dump(by_alias=True, exclude_defaults=True)
    return jwt.encode(claims | {"aud": _AUDIENCE, "exp": int(grant.expires)}, secret, _ALGORITHM)


def verify(token: str, secret: str) -> Grant:
    """The grant of a token that this secret signed and that is still good; else `InputError`."""
    try:
        # A signer whose clock runs ahead would otherwise make tokens that are refused at first.
        claims = jwt.decode(
            token, secret, [_ALGORITHM], audience=_AUDIENCE, options={"verify_iat": False}
        )
        return Grant.model_validate(claims)
    except jwt.ExpiredSignatureError:
        raise InputError("the token has expired") from None
    except jwt.InvalidTokenError as error:
        raise InputError(f"the token is not valid: {error}") from None
    except ValidationError as error:
        raise InputError(f"the token is not valid: {describe(error)}") from None
