"""The state's SQL, as named queries."""
