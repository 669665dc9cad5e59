"""`learnstream replay`."""

import sys
from collections import Counter

from learnstream.cli.messages import say
from learnstream.cli.reading import LogFiles, ProfileFile, reading_of
from learnstream.schemas.errors import InputError
from learnstream.schemas.outputs import dump_output
from learnstream.schemas.reading import ReadSettings
from learnstream.schemas.settings import EngineSettings

_REFUSALS_SHOWN = 10
_LINES_AT_ONCE = 256


def replay(
    files: LogFiles, engine: EngineSettings, reading: ReadSettings, profile: ProfileFile = None
) -> None:
    """Run the engine over logs in one process, and print its outputs as JSON Lines."""
    from learnstream.engine.engine import Engine
    from learnstream.engine.history import corrected_steps
    from learnstream.engine.outcomes import Applied, Refused
    from learnstream.hosts.memory import MemoryHost
    from learnstream.hosts.tuning import tune_memory_for_batches
    from learnstream.schemas.output_structs import dump_record

    models, read = Engine.from_settings(engine), reading_of(files, reading, profile)
    runner = MemoryHost(models, read.rules.contents)
    events = corrected_steps(read.structs()) if read.may_need_correction else read.structs()
    tune_memory_for_batches()
    lines: list[bytes] = []
    refused: Counter[str] = Counter()
    applied = repeated = 0
    for event, outcome in runner.run(events, may_repeat=read.may_repeat):
        if isinstance(outcome, Applied):
            applied += 1
            lines.append(dump_record(outcome.record))
            if outcome.decisions:
                lines += map(dump_output, outcome.decisions)
            if len(lines) >= _LINES_AT_ONCE:
                _print(lines)
        elif isinstance(outcome, Refused):
            refused[outcome.kind] += 1
            if refused[outcome.kind] <= _REFUSALS_SHOWN:
                say(f"event {event.event_id!r} of {event.student_id!r} refused: {outcome.cause}")
        else:
            repeated += 1
    _print(lines)
    say(f"Applied {applied} events; {repeated} were repeats and {refused.total()} were refused.")
    if refused.keys() - {"conflict"}:
        raise InputError("some events could not be applied; the causes are above")


def _print(lines: list[bytes]) -> None:
    """Write the lines out, and empty the list."""
    sys.stdout.buffer.write(b"\n".join([*lines, b""]))
    sys.stdout.flush()
    lines.clear()
