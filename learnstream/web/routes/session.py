"""Signing in to the class page and out again. A token is exchanged, once, for a cookie."""

from contextlib import suppress

from fastapi import APIRouter, HTTPException, Request, Response

from learnstream.schemas.errors import InputError
from learnstream.web.routes.context import SESSION_COOKIE, Parts, read_body, session_of
from learnstream.web.tokens import ExpiredError, Grant, session_key, sign, verify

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
    if gateway.revocations.is_revoked(grant):
        raise HTTPException(401, "This link has been withdrawn. Ask for a new one.")
    session = sign(grant.model_copy(update={"made_from": grant.token_id}), session_key(secret))
    if len(session) > _LONGEST_SESSION:
        raise HTTPException(422, "This link names too many groups. Ask for one with fewer.")
    if await gateway.revocations.spend(grant):
        response.set_cookie(
            SESSION_COOKIE,
            session,
            # The browser then keeps it to this gateway's /v1, under whatever prefix a proxy adds.
            path=None,
            secure=request.headers.get("origin", "").startswith("https:"),
            httponly=True,
            samesite="strict",
        )
    elif not _signed_in_as(grant, gateway, request, secret):
        raise HTTPException(401, "This link has already been used. Ask for a new one.")


@router.delete("", summary="Sign out of the class page", status_code=204)
async def sign_out(gateway: Parts, request: Request, response: Response) -> None:
    """Ends the browser's sign-in at every gateway, so that a copy of its cookie is useless too."""
    secret, session = gateway.settings.token_secret, session_of(request)
    if secret and session:
        with suppress(InputError):
            await gateway.revocations.spend(verify(session, session_key(secret)))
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


def _signed_in_as(grant: Grant, gateway: Parts, request: Request, secret: str) -> bool:
    """A teacher who follows her link again, in the browser that it signed in, stays signed in."""
    try:
        session = verify(session_of(request) or "", session_key(secret))
    except InputError:
        return False
    return session.made_from == grant.token_id and not gateway.revocations.is_spent(session)
