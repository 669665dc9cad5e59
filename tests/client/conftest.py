import pytest


@pytest.fixture
def bare(stack):
    """An installation with topics and no worker, so that a test chooses what the topics hold."""
    with stack.admin() as admin:
        admin.create_topics({name: {"num_partitions": 2} for name in stack.topics})
    return stack
