"""The record of loaded files, and how it stays with its table."""
