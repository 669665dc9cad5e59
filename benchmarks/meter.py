"""What a command uses, from start to exit.

Linux counts a parent's memory in its child's peak, so the parent is this file, run on its own.
"""

import json
import resource
import subprocess
import sys
import time


def measure(command: list[str]) -> dict[str, float]:
    """The command's standard output is discarded."""
    done = subprocess.run([sys.executable, __file__, *command], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


if __name__ == "__main__":
    began = time.monotonic()
    subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    measured = {
        "cpu_seconds": used.ru_utime + used.ru_stime,
        "wall_seconds": time.monotonic() - began,
        "megabytes": used.ru_maxrss / 1024,
    }
    print(json.dumps(measured))
