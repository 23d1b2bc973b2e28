"""Send statements to a running service, and show what it answers."""
