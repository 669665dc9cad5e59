"""`python -m benchmarks.accuracy [PART]...`: measure, rewrite the pages, print targets."""

import argparse
import os
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.accuracy.data import BUILD, DATA_VARIABLE
from benchmarks.accuracy.page import write_pages
from benchmarks.accuracy.parts import PARTS
from benchmarks.accuracy.results import save
from benchmarks.accuracy.targets import targets
from learnstream.cli.messages import say
from learnstream.whole_files import write_whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Parts: {' '.join(PARTS)}")
    parser.add_argument("parts", nargs="*", help="parts, or their beginnings; default: all")
    parser.add_argument("--page-only", action="store_true", help="use the results kept in build/")
    parser.add_argument(
        "--data",
        default=os.environ.get(DATA_VARIABLE),
        help=f"the folder of the public data sets; or set {DATA_VARIABLE}",
    )
    given = parser.parse_args()
    chosen = [] if given.page_only else _chosen(given.parts, parser)
    if chosen and not (given.data and Path(given.data).is_dir()):
        parser.error("name the data sets' folder with --data; see benchmarks/accuracy/README.md")
    os.environ[DATA_VARIABLE] = given.data or ""
    for part in chosen:
        began = time.process_time()
        say(f"{part} ...")
        with threadpool_limits(1):
            save(part, PARTS[part]())
        say(f"{part} took {time.process_time() - began:.0f} CPU seconds, apart from subprocesses")
    write_pages()
    table = targets().text()
    write_whole(BUILD / "targets.txt", f"{table}\n".encode())
    print(table)


def _chosen(names: list[str], parser: argparse.ArgumentParser) -> list[str]:
    chosen = []
    for name in names:
        chosen += [
            part for part in PARTS if name in (part, part.partition(".")[0])
        ] or parser.error(f"there is no part {name!r}")
    return chosen or list(PARTS)


if __name__ == "__main__":
    main()
