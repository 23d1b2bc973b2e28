"""Run real services under injected faults, and check them. See docs/explanation/faults.md."""
