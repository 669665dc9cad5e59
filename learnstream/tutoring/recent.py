"""A student's recent answers on one skill, as a rule asks about them."""

import msgspec

from learnstream.schemas.settings import HISTORY_LENGTH

_GOING_WELL, _LATELY = 0.7, 10


class Recent(msgspec.Struct, gc=False):
    """One row of `Practice`, in plain numbers: for a few rows they are much faster than arrays."""

    attempts: int
    history: int
    """A bit for each of the last `HISTORY_LENGTH` answers: 1 for right, with the latest lowest."""

    def last(self, count: int) -> "Recent":
        """The last `count` answers, or all if there are fewer."""
        return self if self.attempts <= count else Recent(count, self.history & (1 << count) - 1)

    def since(self, start: int) -> "Recent":
        """The answers after the first `start`."""
        attempts = max(self.attempts - start, 0)
        return Recent(attempts, self.history & (1 << min(attempts, HISTORY_LENGTH)) - 1)

    def rights(self) -> int:
        return self.history.bit_count()

    def all_right(self) -> bool:
        return self.history.bit_count() == self.attempts

    def mostly_right(self) -> bool:
        return 2 * self.history.bit_count() > self.attempts

    def ends_right(self) -> bool:
        return self.history & 1 == 1

    def ends_in_streak(self, length: int) -> bool:
        """Whether the last `length` answers were all right."""
        streak = (1 << length) - 1
        return self.history & streak == streak

    def has_streak(self, length: int) -> bool:
        """Whether `length` answers in a row were right, anywhere among them."""
        return "1" * length in bin(self.history)

    def is_going_well(self, forecast: float) -> bool:
        """A good record lately, or a high forecast that the record does not contradict."""
        lately = self.last(_LATELY)
        return lately.rights() >= _GOING_WELL * lately.attempts or (
            forecast >= _GOING_WELL and lately.mostly_right()
        )
