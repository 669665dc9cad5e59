"""`learnstream convert`."""

import sys
from itertools import islice

from learnstream.cli.reading import LogFiles, ProfileFile, records_from
from learnstream.schemas.reading import ReadSettings

_AT_ONCE = 1024


def convert(files: LogFiles, reading: ReadSettings, profile: ProfileFile = None) -> None:
    """Print any supported logs as native events, in JSON Lines."""
    records = records_from(files, reading, profile)
    while some := list(islice(records, _AT_ONCE)):
        sys.stdout.buffer.write(b"\n".join([*some, b""]))
    sys.stdout.flush()
