"""The state in PostgreSQL, which several nodes can share."""
