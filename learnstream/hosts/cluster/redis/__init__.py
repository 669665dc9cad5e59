"""Students' states in Redis, as a view of the journal."""
