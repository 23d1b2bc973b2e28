"""Write rows in a file format, to any stream of bytes. Nothing here knows of stages."""
