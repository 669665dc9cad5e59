"""Tokens that end early: revoked ones, sign-in links that were used, and sign-outs."""

import asyncio
import math
import time
from functools import lru_cache
from hashlib import sha256

from learnstream.hosts.host import Host, Revocation
from learnstream.schemas.errors import OperationError
from learnstream.web.metrics import Warnings
from learnstream.web.tokens import TOKENS_REMEMBERED, Grant

_READING_SECONDS = 1.0
_TIDYING_SECONDS = 3600.0
"""Also how long a revocation outlasts its tokens, since gateways' clocks differ."""
_REVOKED = "revoked:"
_UNDATED = " without iat"


def revocation_name(kind: str, subject: str, course: str = "") -> str:
    """The digest of a token, student, holder or group, in one course or by default in all."""
    return _REVOKED + sha256(ascii((kind, subject, course)).encode()).hexdigest()[:32]


def revocations_of(kind: str, subject: str, course: str, until: float | None) -> list[Revocation]:
    """What ends a subject's tokens so far. `until` bounds only those with no time of issue."""
    return [
        Revocation.now(revocation_name(kind, subject, course), None),
        Revocation.now(revocation_name(kind + _UNDATED, subject, course), until),
    ]


class Revocations:
    """A gateway's copy of its host's revocations, so that checking a token needs no I/O."""

    def __init__(self, host: Host) -> None:
        self._host, self._turn, self._position = host, asyncio.Lock(), 0
        self._by_name: dict[str, list[Revocation]] = {}
        self._is_read = False

    def is_revoked(self, grant: Grant) -> bool:
        """Whether the token is revoked, or the one that this sign-in was made from."""
        if not self._is_read:
            raise OperationError("the gateway has not read the revoked tokens yet")
        return any(
            (grant.issued or 0) <= one.at and grant.expires <= (one.until or math.inf)
            for name in _names_of(grant)
            for one in self._by_name.get(name, ())
        )

    def is_spent(self, grant: Grant) -> bool:
        return grant.token_id in self._by_name

    async def spend(self, grant: Grant) -> bool:
        """Use a token up. True only for the first to do so, at any gateway."""
        if self.is_spent(grant):
            return False
        own = Revocation.now(grant.token_id, grant.expires)
        await self._host.revoke([own])
        await self.read()
        return self._by_name.get(own.name, [])[:1] == [own]

    async def read(self) -> None:
        """Take in the new ones, and wake the streams that they may end."""
        async with self._turn:
            news, self._position = await self._host.revocations(self._position)
            for one in news:
                self._by_name.setdefault(one.name, []).append(one)
            self._is_read = True
        if any(one.name.startswith(_REVOKED) for one in news):
            self._host.notifier.notify_all()

    async def tidy(self, now: float) -> None:
        """Drop those whose tokens have all expired."""
        expired = {
            name: own
            for name, own in self._by_name.items()
            if all((one.until or math.inf) < now - _TIDYING_SECONDS for one in own)
        }
        for name in expired:
            del self._by_name[name]
        if expired:
            await self._host.drop_revocations([one for own in expired.values() for one in own])

    async def follow(self) -> None:
        """Keep up, for as long as the gateway runs."""
        log, tidied_at = Warnings(), -math.inf
        while True:
            await asyncio.sleep(_READING_SECONDS)
            try:
                await self.read()
                if time.monotonic() > tidied_at + _TIDYING_SECONDS:
                    tidied_at = time.monotonic()
                    await self.tidy(time.time())
            except Exception as error:  # Were this to end, no token would be revoked again.
                log.warn(f"cannot read new revocations of tokens: {error}")


@lru_cache(TOKENS_REMEMBERED)
def _names_of(grant: Grant) -> list[str]:
    subjects: list[tuple[str, str]] = []
    if grant.holder:
        kinds = ("holder", "student") if grant.role == "player" else ("holder",)
        subjects += [(kind, grant.holder) for kind in kinds]
    if grant.role == "teacher":
        subjects += [("group", group) for group in grant.groups]
    if grant.issued is None:
        subjects = [(kind + _UNDATED, subject) for kind, subject in subjects]
    courses = ("", *grant.courses)
    names = [revocation_name(*subject, course) for subject in subjects for course in courses]
    return [revocation_name("token", grant.link_id), *names]
