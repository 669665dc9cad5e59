import asyncio

import pytest

from learnstream.hosts.batching import Batcher


def served(requests, **options):
    """The calls that waiting requests make, and each one's results or error."""
    calls = []

    def invert(numbers):
        calls.append(numbers)
        return [1 / number for number in numbers]

    async def submit_all():
        batcher = Batcher(invert, None, **options)
        return await asyncio.gather(*map(batcher.submit, requests), return_exceptions=True)

    return calls, asyncio.run(submit_all())


def test_waiting_requests_share_calls_of_bounded_work_and_each_gets_its_own_results():
    calls, results = served([[1], [], [2, 4], [5]], most_work=3)
    assert calls == [[1, 2, 4], [5]]
    assert results == [[1], [], [0.5, 0.25], [0.2]]


@pytest.mark.parametrize(("outage", "failed"), [((), [1]), ((ArithmeticError,), [0, 1, 2])])
def test_only_an_outage_fails_the_other_requests(outage, failed):
    _, results = served([[1], [0], [2]], outage=outage)
    assert [place for place, one in enumerate(results) if isinstance(one, Exception)] == failed


def test_those_behind_an_outage_do_not_each_wait_for_it():
    calls, results = served([[0], [1], [2]], outage=(ArithmeticError,), most_work=1)
    assert calls == [[0]] and all(isinstance(one, ArithmeticError) for one in results)


def test_a_request_that_is_given_up_is_still_made_and_later_ones_share_calls_again():
    calls = []

    def invert(numbers):
        calls.append(numbers)
        return [1 / number for number in numbers]

    async def submit_all():
        batcher = Batcher(invert, None, most_work=3)
        futures = [batcher.submit([number]) for number in (1, 0, 2, 4, 5)]
        futures[0].cancel(), futures[1].cancel()
        return await asyncio.gather(*futures[2:])

    assert asyncio.run(submit_all()) == [[0.5], [0.25], [0.2]]
    assert calls == [[1, 0, 2], [1], [0], [2], [4, 5]]
