"""`learnstream convert`."""

import sys
from itertools import islice

from learnstream.cli.reading import LogFiles, ProfileFile, reading_of
from learnstream.schemas.reading import ReadSettings

_AT_ONCE = 1024


def convert(files: LogFiles, reading: ReadSettings, profile: ProfileFile = None) -> None:
    """Print any supported logs as native events, in JSON Lines."""
    records = reading_of(files, reading, profile).records()
    while some := list(islice(records, _AT_ONCE)):
        sys.stdout.buffer.write(b"\n".join([*some, b""]))
    sys.stdout.flush()
