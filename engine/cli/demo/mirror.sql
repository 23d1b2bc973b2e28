-- The workshop's database, and its mirror in the warehouse. The demo runs this each time it starts.

USE WAREHOUSE workshop;
CREATE TABLE IF NOT EXISTS repairs (
    bike text PRIMARY KEY, fault text NOT NULL, status text NOT NULL
);

-- These two statements are the whole mirror. `headrace mirror` writes them for many tables.
CREATE STREAM IF NOT EXISTS repairs_changes ON TABLE repairs WAREHOUSE = workshop
SHOW_INITIAL_ROWS = TRUE;

-- Each insert, update and delete arrives exactly once. SCHEMA_EVOLUTION creates the table.
CREATE TASK IF NOT EXISTS mirror_repairs WAREHOUSE = main
WHEN SYSTEM$STREAM_HAS_DATA('repairs_changes') AS
COPY INTO repairs FROM WAREHOUSE workshop repairs_changes SCHEMA_EVOLUTION = TRUE;
