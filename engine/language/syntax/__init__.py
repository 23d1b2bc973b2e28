"""Tokens, and the steps that every parser shares."""
