"""The subscriber for asyncio, and what keeps the other one to a thread at a time."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from learnstream.client import AsyncSubscriber, Subscriber
from learnstream.schemas.errors import OperationError
from learnstream.schemas.events import Action, Resume
from tests.client.outputs import decision, emit, prediction, tombstone
from tests.support.waiting import wait_until


def event(seq, student="ada"):
    return Action(event_id=f"e{seq}", student_id=student, action="read")


def test_it_gives_the_current_decisions_then_changes_and_erasures(bare):
    async def follow():
        async with AsyncSubscriber(bare.kafka, topics=["decisions"]) as subscriber:
            assert [output async for output in subscriber.backlog()] == [decision(4)]
            assert [output async for output in subscriber.read(timeout=0.1)] == []
            emit(bare, decision(4), *changes)
            outputs = aiter(subscriber)
            return [await anext(outputs) for _ in changes]

    # A correction raises one student's generation, and can lower their seq.
    changes = [decision(2, stop=False, generation=2), decision(5, "bo"), tombstone()]
    emit(bare, decision(3, stop=False), decision(4))
    assert asyncio.run(follow()) == changes


def test_many_tasks_wait_at_once_and_one_without_a_reply_holds_up_none(bare):
    async def wait():
        async with AsyncSubscriber(bare.kafka) as subscriber:
            unanswered = asyncio.create_task(subscriber.wait_for(event(2), timeout=300))
            waits = asyncio.gather(*(subscriber.wait_for(event(1, name), 120) for name in names))
            await asyncio.to_thread(emit, bare, *reversed(outputs))
            assert await waits == outputs
            assert not unanswered.done()
            unanswered.cancel()
            with pytest.raises(OperationError, match="no prediction for event 'e3'"):
                await subscriber.wait_for(event(3), timeout=0.1)
            assert [output async for output in subscriber.backlog()] == outputs[::-1]

    names = [f"s{number}" for number in range(200)]
    outputs = [prediction(1, name) for name in names]
    asyncio.run(wait())


def test_a_cancelled_read_or_wait_loses_nothing(bare):
    async def cancel_and_go_on():
        async with AsyncSubscriber(bare.kafka, topics=["predictions"]) as subscriber:
            reading = asyncio.ensure_future(anext(subscriber.read()))
            waiting = asyncio.create_task(subscriber.wait_for(event(1)))
            await asyncio.sleep(0.01)
            # This blocks the loop, so the threads fetch the record before anything is cancelled.
            emit(bare, prediction(1))
            assert reading.cancel() and waiting.cancel()
            assert await subscriber.wait_for(event(1)) == prediction(1)
            assert await anext(subscriber.read(timeout=60)) == prediction(1)

    asyncio.run(cancel_and_go_on())


def test_it_says_when_it_is_not_connected():
    with pytest.raises(OperationError, match="async with"):
        asyncio.run(AsyncSubscriber().wait_for(event(1)))


def test_a_second_thread_is_refused_while_one_uses_a_subscriber_and_can_follow_it(bare):
    def refusal():
        try:
            list(subscriber.read(timeout=0))
        except OperationError as error:
            return str(error)

    def wait_as_soon_as_it_is_free():
        while True:
            try:
                return subscriber.wait_for(event(1), timeout=120)
            except OperationError as error:
                assert "another thread" in str(error)

    with Subscriber(bare.kafka) as subscriber, ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(wait_as_soon_as_it_is_free)
        assert "another thread is using this Subscriber" in wait_until(refusal)
        emit(bare, prediction(1))
        assert waiting.result() == prediction(1)
        assert list(subscriber.backlog()) == [prediction(1)]


def test_an_event_whose_skill_was_renamed_still_gets_its_prediction(bare):
    with Subscriber(bare.kafka) as subscriber:
        emit(bare, prediction(1))
        old_name = Resume(event_id="e1", student_id="ada", skills=["old name"])
        assert subscriber.wait_for(old_name) == prediction(1)
