"""What a load of files shares with a copy between databases: MERGE_ON and SCHEMA_EVOLUTION."""
