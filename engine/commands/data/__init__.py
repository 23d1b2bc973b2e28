"""The warehouse's own SQL, loads, stages and streams."""
