"""`learnstream convert`."""

import sys

from learnstream.cli.reading import LogFiles, ProfileFile, records_from
from learnstream.schemas.reading import ReadSettings


def convert(files: LogFiles, reading: ReadSettings, profile: ProfileFile = None) -> None:
    """Print any supported logs as native events, in JSON Lines."""
    sys.stdout.buffer.writelines(record + b"\n" for record in records_from(files, reading, profile))
    sys.stdout.flush()
