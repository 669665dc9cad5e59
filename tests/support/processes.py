"""The `learnstream` command as a user runs it: in a process of its own."""

import os
import signal
import subprocess
import sys

from tests.support.waiting import wait_until

LEARNSTREAM = (sys.executable, "-m", "learnstream")


def run_cli(*arguments, env=None, exits=0, stdin="", launcher=LEARNSTREAM):
    """Run a command to its end, and check its exit status unless `exits` is None."""
    done = subprocess.run(
        [*launcher, *map(str, arguments)],
        env=os.environ | (env or {}),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=500,
    )
    assert exits in (None, done.returncode), f"exit status {done.returncode}:\n{done.stderr}"
    assert "Traceback" not in done.stderr, done.stderr
    return done


class Process(subprocess.Popen):
    """A command that keeps running, with its two streams in files named after `stem`."""

    def __init__(self, command, stem, env=None):
        self._output, self._log = stem.with_suffix(".out"), stem.with_suffix(".log")
        with self._output.open("wb") as output, self._log.open("wb") as log:
            super().__init__(
                list(map(str, command)),
                env=os.environ | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
            )

    @property
    def output(self):
        return self._output.read_text("utf-8", "replace")

    @property
    def log(self):
        return self._log.read_text("utf-8", "replace")

    @property
    def alive(self):
        return self.poll() is None

    def wait_for_log(self, text):
        wait_until(
            lambda: text in self.log or not self.alive, lambda: f"{text!r} in:\n{self.log[-3000:]}"
        )
        assert text in self.log, f"exited with {self.returncode}:\n{self.log[-3000:]}"

    def exit_status(self):
        """Wait for the process to end by itself."""
        wait_until(lambda: not self.alive, lambda: f"the process to exit:\n{self.log[-3000:]}")
        return self.returncode

    def stop(self):
        """Send SIGTERM and return the exit status."""
        self.terminate()
        return self.exit_status()

    def kill(self):
        super().kill()
        self.wait()

    def freeze(self):
        self.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.send_signal(signal.SIGCONT)
