"""The engine in the gateway's own process, with journal and state in SQLite."""
