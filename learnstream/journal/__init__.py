"""Applying a journal of events to students' states, the same way on every host."""
