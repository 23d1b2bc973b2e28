-- The tasks that committed a row's changes in a run that failed, and are not given them again:
-- a digest of each one's key, one after the other.
ALTER TABLE event_backlog ADD COLUMN done_by TEXT NOT NULL DEFAULT '';

-- The line of runs that must be repaired before a flow runs again, since a fresh run could repeat
-- or lose rows. The row stays once it is lifted.
CREATE TABLE flow_blocks (
    flow_key TEXT PRIMARY KEY,
    group_id TEXT NOT NULL,
    reason TEXT NOT NULL,
    lifted INTEGER NOT NULL,
    -- It stands only because a warehouse could not be asked, and the next run asks again.
    provisional INTEGER NOT NULL
);
