"""The calendar arithmetic and date patterns that WHEN and the history share."""
