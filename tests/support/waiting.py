"""Waiting for a condition, with a deadline that a loaded machine can meet."""

import time


def wait_until(condition, what="the condition", *, seconds=120, every=0.05):
    """The first true value of `condition()`. `what` may be a function, called only on failure."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {seconds} s for {what() if callable(what) else what}")
        time.sleep(every)
    return value
