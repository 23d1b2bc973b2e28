"""Read each kind of file into rows."""
