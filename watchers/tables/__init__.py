"""Watch a table's timestamp column."""
