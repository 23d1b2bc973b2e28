-- What became of a statement that ran in a warehouse's transaction. Earlier entries did not say.
ALTER TABLE audit ADD COLUMN outcome TEXT;

-- For the list of everyone who has acted.
CREATE INDEX audit_by_actor ON audit (actor);
