"""Options that statements and the config share."""
