"""Streams on MySQL."""
