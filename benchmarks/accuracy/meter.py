"""Runs a command and prints what it used.

Linux counts a parent's memory in its child's peak, so the parent must be as small as this.
"""

import json
import resource
import subprocess
import sys
import time

began = time.monotonic()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
measured = {
    "cpu_seconds": used.ru_utime + used.ru_stime,
    "wall_seconds": time.monotonic() - began,
    "megabytes": used.ru_maxrss / 1024,
}
print(json.dumps(measured))
