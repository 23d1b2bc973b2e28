"""Start, repair and show runs."""
