"""Change capture: what happened to a table since it was last consumed.

The words used here and in each executor's `capture` package:
- image: a row's old or new values, which a trigger writes to the stream's change table
- slot: a column's number in the change table, which stays the same when the column is renamed
- follow: rebuild a stream's triggers and view after its table was altered
- gap: the reason why changes may be missing, which makes the stream stale
- audit: compare the table's checksums with the images, to find writes that fired no trigger
- give way: abandon our own work for now, so that the application need not wait for a lock
"""
