"""DuckDB, in the service's own process."""
