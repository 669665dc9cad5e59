"""The contract in pydantic: events, outputs and settings. Imports nothing else of ours."""
