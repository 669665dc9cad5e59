"""A simulated school year under `next`."""
