"""The Faust agent of the tutorials, around the same engine: one event at a time, in one hop.

It has no journal, no duplicate check and no safe commit, and is charged for none of them.
"""

import asyncio
import sys
from pathlib import Path

import faust
from redis.asyncio import Redis

from learnstream.engine.bundle_files import load_bundle
from learnstream.engine.engine import Engine
from learnstream.engine.outcomes import Applied
from learnstream.engine.state import dump_state, load_state
from learnstream.schemas.events import parse_event
from learnstream.schemas.outputs import dump_output
from learnstream.schemas.topics import Topics, decision_key


def main(kafka: str, prefix: str, redis_url: str, bundle: str) -> None:
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    topics, engine = Topics.under(prefix), Engine([load_bundle(Path(bundle))])
    redis = Redis.from_url(redis_url)
    app = faust.App(
        prefix,
        broker=f"kafka://{kafka}",
        key_serializer="raw",
        value_serializer="raw",
        topic_disable_leader=True,
        web_enabled=False,
        loop=loop,
    )
    predictions, decisions = app.topic(topics.predictions), app.topic(topics.decisions)

    @app.agent(app.topic(topics.gameplay))
    async def model(stream: faust.StreamT[bytes]) -> None:
        async for key, record in stream.items():
            event = parse_event(record)
            student, name = (event.course, event.student_id), prefix.encode() + key
            stored = await redis.get(name)
            states, (outcome,) = engine.step(
                {student: load_state(stored)} if stored else {}, [event]
            )
            assert isinstance(outcome, Applied)
            await redis.set(name, dump_state(states[student]))
            for decision in outcome.decisions:
                await decisions.send(
                    key=decision_key(*student, decision.skill), value=dump_output(decision)
                )
            await predictions.send(key=key, value=dump_output(outcome.prediction))

    faust.Worker(app, loglevel="warning", quiet=True, loop=loop).execute_from_commandline()


if __name__ == "__main__":
    main(*sys.argv[1:5])
