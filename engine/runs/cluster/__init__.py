"""Runs on a state that several nodes share."""
