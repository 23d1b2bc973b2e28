"""Headrace's statements and their grammar rules."""
