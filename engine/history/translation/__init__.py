"""Translate Snowflake's SQL for the scratch database."""
