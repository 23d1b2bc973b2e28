"""Objects that the config declares."""
