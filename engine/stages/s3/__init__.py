"""Stages on S3-compatible storage."""
