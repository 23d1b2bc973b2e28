"""Start flows when files or tables change."""
