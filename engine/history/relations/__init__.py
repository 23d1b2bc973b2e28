"""The views and table functions that a history query can read."""
