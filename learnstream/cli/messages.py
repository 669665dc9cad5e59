"""Messages for the person at the terminal. Standard output is kept for data."""

import sys


def say(message: str) -> None:
    """Print to standard error, with control characters from users' text made visible."""
    shown = "".join(
        letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1]
        for letter in message
    )
    print(shown, file=sys.stderr)
