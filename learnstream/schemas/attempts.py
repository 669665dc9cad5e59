"""The numbering of attempts where a source gives none: the engine's rule, and the file readers'."""

from zlib import crc32

RETRY_SECONDS = 30 * 60.0
ITEMS_REMEMBERED = 32

RecentAttempts = tuple[tuple[int, int, float | None], ...]
"""A student's latest items, oldest first: a checksum of each, its attempt, and the Unix time."""


def number_attempt(
    recent: RecentAttempts, item: str | None, at: float | None, stated: int | None = None
) -> tuple[int, RecentAttempts]:
    """The attempt that an answer is, and `recent` after it.

    An answer is a retry if it is to one of the student's last 32 items, and follows their last
    answer to that item within 30 minutes or at an unknown time. A `stated` attempt wins.

    >>> first, recent = number_attempt((), "q1", 0.0)
    >>> first, number_attempt(recent, "q1", 20.0)[0], number_attempt(recent, "q1", 86400.0)[0]
    (1, 2, 1)
    """
    if item is None:
        return stated or 1, recent
    checksum, attempt, others = crc32(item.encode()), 1, []
    for entry in recent:
        known, before, then = entry
        if known != checksum:
            others.append(entry)
        elif at is None or then is None or abs(at - then) <= RETRY_SECONDS:
            attempt = before + 1
    attempt = stated or attempt
    return attempt, (*others[1 - ITEMS_REMEMBERED :], (checksum, attempt, at))
