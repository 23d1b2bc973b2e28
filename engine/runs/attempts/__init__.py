"""Run one attempt of one task."""
