"""Define and show tasks, schedules and events."""
