"""Flows and their runs, as pages show them."""
