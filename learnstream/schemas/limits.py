"""Limits on input, set well above real use. Anything beyond them is refused with its cause."""

MAX_EVENT_BYTES = 64 * 1024
MAX_TEXT_LENGTH = 1024
MAX_SKILLS_PER_ANSWER = 64
MAX_VALUES_PER_EVENT = 512
MAX_SKILLS_PER_STUDENT = 5000
MAX_MAGNITUDE = 1e15
EARLIEST_YEAR = 1970
LATEST_YEAR = 2200
