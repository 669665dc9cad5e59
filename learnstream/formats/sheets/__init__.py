"""The tables that go with a log: post-tests, and facts about students and the course."""
