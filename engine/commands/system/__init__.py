"""The service itself: checks, metrics, nodes, sinks and settings."""
