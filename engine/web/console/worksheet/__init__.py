"""The sessions behind worksheets, and their runs."""
