"""Signing in to the class page and out again. A token is exchanged, once, for a cookie."""

from contextlib import suppress

from fastapi import APIRouter, HTTPException, Request, Response

from learnstream.schemas.errors import InputError
from learnstream.web.routes.context import SESSION_COOKIE, Parts, read_body, session_of
from learnstream.web.tokens import ExpiredError, Grant, session_key, sign, token_id, verify

# Browsers drop a larger cookie without a word.
_LONGEST_SESSION = 4000

router = APIRouter(prefix="/v1/session")


@router.post("", summary="Sign in to the class page", status_code=204)
async def sign_in(gateway: Parts, request: Request, response: Response) -> None:
    """The body is a token. It signs in one browser, once; a teacher's is of no use afterwards."""
    secret = gateway.settings.token_secret
    if secret is None:
        return
    token = (await read_body(request)).decode("latin-1").strip()
    grant = _for_the_page(token, secret)
    session = sign(grant, session_key(secret))
    if len(session) > _LONGEST_SESSION:
        raise HTTPException(422, "This link names too many groups. Ask for one with fewer.")
    if await gateway.host.spend(token_id(token), grant.expires):
        response.set_cookie(
            SESSION_COOKIE,
            session,
            # The browser then keeps it to this gateway's /v1, under whatever prefix a proxy adds.
            path=None,
            secure=request.headers.get("origin", "").startswith("https:"),
            httponly=True,
            samesite="strict",
        )
    elif not await _signed_in_as(grant, gateway, request, secret):
        raise HTTPException(401, "This link has already been used. Ask for a new one.")


@router.delete("", summary="Sign out of the class page", status_code=204)
async def sign_out(gateway: Parts, request: Request, response: Response) -> None:
    """Ends the browser's sign-in at every gateway, so that a copy of its cookie is useless too."""
    secret, session = gateway.settings.token_secret, session_of(request)
    if secret and session:
        with suppress(InputError):
            await gateway.host.spend(
                token_id(session), verify(session, session_key(secret)).expires
            )
    response.set_cookie(SESSION_COOKIE, max_age=0, path=None)


def _for_the_page(token: str, secret: str) -> Grant:
    try:
        grant = verify(token, secret)
    except ExpiredError:
        raise HTTPException(401, "This link has expired. Ask for a new one.") from None
    except InputError:
        raise HTTPException(
            401, "This is not a sign-in link for this site. Check that you have copied all of it."
        ) from None
    if grant.role == "player":
        raise HTTPException(403, "This link is a student's. The class page needs a teacher's.")
    return grant


async def _signed_in_as(grant: Grant, gateway: Parts, request: Request, secret: str) -> bool:
    """A teacher who follows her link again, in the browser that it signed in, stays signed in."""
    session = session_of(request) or ""
    try:
        same = verify(session, session_key(secret)) == grant
    except InputError:
        return False
    return same and not await gateway.host.spent(token_id(session))
