"""`python -m benchmarks.accuracy [PART]...`: measure, then rewrite docs/accuracy.md."""

import argparse
import time

from threadpoolctl import threadpool_limits

from benchmarks.accuracy.data import DATA
from benchmarks.accuracy.page import write_page
from benchmarks.accuracy.parts import PARTS
from benchmarks.accuracy.results import save
from learnstream.cli.messages import say


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Parts: {' '.join(PARTS)}")
    parser.add_argument("parts", nargs="*", help="parts, or their beginnings; default: all")
    parser.add_argument("--page-only", action="store_true", help="use the results kept in build/")
    given = parser.parse_args()
    chosen = [] if given.page_only else _chosen(given.parts, parser)
    if chosen and not DATA.is_dir():
        parser.error(f"the data sets are not in {DATA}; docs/accuracy.md says what they are")
    for part in chosen:
        began = time.process_time()
        say(f"{part} ...")
        with threadpool_limits(1):
            save(part, PARTS[part]())
        say(f"{part} took {time.process_time() - began:.0f} CPU seconds, apart from subprocesses")
    write_page()


def _chosen(names: list[str], parser: argparse.ArgumentParser) -> list[str]:
    chosen = []
    for name in names:
        chosen += [
            part for part in PARTS if name in (part, part.partition(".")[0])
        ] or parser.error(f"there is no part {name!r}")
    return chosen or list(PARTS)


if __name__ == "__main__":
    main()
