"""Respell Snowflake's and MaxCompute's SQL for a warehouse."""
