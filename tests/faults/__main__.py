"""The long fault run, `make faults`. It prints a report as JSON, and exits 1 at any problem."""

import argparse
import json
import logging
import shutil
import sys
import tempfile
from pathlib import Path

from learnstream.web.demo import BUNDLE
from tests.faults.run import run

parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
parser.add_argument("--faults", type=int, default=93)
parser.add_argument("--events", type=int, default=100_000, help="at least this many")
parser.add_argument("--rate", type=int, default=200, help="events a second")
parser.add_argument("--brokers", type=int, choices=[1, 3], default=3)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--model", nargs="*", default=[BUNDLE], help="with no folder: the starter")
options = parser.parse_args()

logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # The editor meets dead brokers.
directory = Path(tempfile.mkdtemp(prefix="learnstream-faults-"))
print(f"Logs and data are in {directory}, and stay there if the run fails.", file=sys.stderr)
report = run(directory, **vars(options))
print(json.dumps(report, indent=1))
if report["problems"]:
    sys.exit(1)
shutil.rmtree(directory)
