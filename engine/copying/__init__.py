"""COPY INTO a table, from another warehouse or from the history.

- batch: the changes of a stream that one copy delivers, marked in the source until it has
- position: how far an incremental copy has got, kept in the target
- staging table: a temporary table in the target, from which rows are merged
"""
