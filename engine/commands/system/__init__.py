"""The service itself: checks, nodes, sinks and settings."""
