"""Models, policies and the pure batch step: no I/O clients, no clock, no randomness, no torch."""
