"""The syntax of WHEN."""
