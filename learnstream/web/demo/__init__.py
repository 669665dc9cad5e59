"""A simulated class that plays live, and a bundle that was trained on the same simulator.

To make the bundle again:

    learnstream demo --write-samples build/samples --students 400
    learnstream train build/samples/events.csv --profile build/samples/profile.csv \\
        --posttest build/samples/posttest.csv --out learnstream/web/demo/bundle
"""

from pathlib import Path

BUNDLE = Path(__file__).parent / "bundle"
NOTICE = "Simulated class: none of these students is real"
