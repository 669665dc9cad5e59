"""`python -m benchmarks.profiling`: where a worker's CPU goes, under the benchmark's load.

The worker samples its own stack, and charges each sample to the innermost learnstream function.
"""

import argparse
import asyncio
import json
import logging
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from types import FrameType

from benchmarks.speed.setup import Setup

_SAMPLE_SECONDS = 0.001
_SHOWN = 30
_LIBRARIES = "(asyncio, Faust and aiokafka)"
_THREADS = "(other threads: the group and the topics)"


def sampled_worker() -> None:
    """The `learnstream` command. SIGUSR1 starts the sampling, and SIGUSR2 prints the result."""
    from learnstream.cli import app

    spent: Counter[str] = Counter()
    last = began = 0.0

    def sample(_: int, frame: FrameType | None) -> None:
        nonlocal last
        while frame and not frame.f_globals.get("__name__", "").startswith("learnstream."):
            frame = frame.f_back
        name = f"{frame.f_globals['__name__']}:{frame.f_code.co_qualname}" if frame else ""
        now = time.thread_time()
        spent[_LIBRARIES if name.endswith("run_worker") else name] += now - last
        last = now

    def start(*_: object) -> None:
        nonlocal last, began
        last, began = time.thread_time(), time.process_time()
        signal.setitimer(signal.ITIMER_PROF, _SAMPLE_SECONDS, _SAMPLE_SECONDS)

    def finish(*_: object) -> None:
        signal.setitimer(signal.ITIMER_PROF, 0)
        spent[_THREADS] = time.process_time() - began - spent.total()
        print(json.dumps(spent), flush=True)

    for number, handler in (
        (signal.SIGPROF, sample),
        (signal.SIGUSR1, start),
        (signal.SIGUSR2, finish),
    ):
        signal.signal(number, handler)
    app.main()


def main() -> None:
    from benchmarks.__main__ import BUILD

    parser = argparse.ArgumentParser(prog="python -m benchmarks.profiling", description=__doc__)
    parser.add_argument("--bundle", type=Path, help="a bundle trained on the simulated game")
    parser.add_argument("--steady", action="store_true", help="500 events a second, not a backlog")
    options = parser.parse_args()
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    BUILD.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=BUILD) as scratch,
        Setup(Path(scratch), BUILD, None, options.bundle) as setup,
    ):
        _show(asyncio.run(profile(setup, options.steady)))


async def profile(setup: Setup, steady: bool) -> Counter[str]:
    """CPU microseconds for an event, by function."""
    from benchmarks.speed import latency, throughput
    from benchmarks.speed.load import Crowd
    from benchmarks.speed.pipeline import running

    crowd = Crowd("student", throughput.STUDENTS)
    async with running(setup, "sampled") as worker:
        await worker.feed(crowd.profiles() + crowd.play(2))
        load, (process,) = crowd.play(1 if steady else throughput.TURNS), worker.processes
        process.send_signal(signal.SIGUSR1)
        await (latency.waits(worker, load) if steady else worker.feed(load))
        process.send_signal(signal.SIGUSR2)
        while not (text := worker.logs[0].read_text()).endswith("}\n"):
            await asyncio.sleep(0.1)
    spent = json.loads(text.splitlines()[-1])
    return Counter({name: seconds / len(load) * 1e6 for name, seconds in spent.items()})


def _show(functions: Counter[str]) -> None:
    modules: Counter[str] = Counter()
    for name, spent in functions.items():
        modules[name.partition(":")[0] if name.startswith("learnstream.") else name] += spent
    print(f"{functions.total():.1f} µs of CPU for an event")
    for title, costs in ("By module", modules), ("By function", functions):
        print(f"\n{title}")
        for name, spent in costs.most_common(_SHOWN):
            share = spent / costs.total()
            print(f"{spent:7.1f} µs {share:4.0%}  {name.removeprefix('learnstream.')}")


if __name__ == "__main__":
    sampled_worker() if sys.argv[1:2] == ["worker"] else main()
