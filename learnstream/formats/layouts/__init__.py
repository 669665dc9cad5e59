"""Where each producer's table keeps the fields of an event."""
