"""Turn cells into values of a column's type."""
