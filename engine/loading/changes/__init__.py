"""Files that grow, move or are rewritten between loads."""
