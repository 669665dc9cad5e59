"""Stopping policies: when a student has practised a skill enough."""
