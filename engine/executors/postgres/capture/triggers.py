"""The PL/pgSQL that records changes on PostgreSQL.

While the table has the shape that the function was written for, images go to typed columns, which
is fast. From an ALTER TABLE until the stream has followed it, they go to `_loose`, as text by
column number. So no change of schema can fail a write or lose a value.

What the function cannot judge for itself it writes to a table of notes, for `audit`.
"""

from engine.executors.postgres.capture.catalog import facts_of, rows_of, stored_fields
from engine.model.names import quote, quote_text
from engine.streams.capture import Capture
from engine.streams.layout import HEAD, PLAIN, UPDATE, Layout

SEQUENCE = "headrace.stream_order"
NOW = "(date_part('epoch', clock_timestamp()) * 1000000)::bigint"
#: Text written under these reads back the same in any session.
PORTABLE_TEXT = {"DateStyle": "ISO", "IntervalStyle": "iso_8601", "extra_float_digits": "3"}

# A note is of one of five kinds.
# part, file, net, emptied   a partition that we have yet to count gained `net` rows
# n, seen                    statement `n` was a TRUNCATE; if in a snapshot, it saw version `seen`
# file alone                 images were written by the slots of a restored table
# gap                        why changes were not recorded
# kept                       a change of a column kept its values: see `retyping`
NOTES = "part oid, file oid, net int8, emptied bool, n int8, seen int8, gap text, kept text"
UNSEEN_BY_TRUNCATE = "a TRUNCATE removed rows that its transaction's snapshot did not show"
_UNREADABLE = "it was truncated, and the warehouse's role could not read all of its rows"

#: The body of a function that says whether table $1 has the columns that $2 lists. It is declared
#: IMMUTABLE and called with constants. So it runs when its caller is planned, and PostgreSQL plans
#: that again after any change to the table: a write pays nothing for the check. An old snapshot
#: shows an old catalog, which a set xmax reveals.
HAS_COLUMNS = """
    SELECT string_agg(concat_ws(':', attnum, attname, atttypid, atttypmod), ',' ORDER BY attnum)
           = $2
           AND (current_setting('transaction_isolation') = 'read committed'
                OR bool_and(a.xmax = '0' AND c.xmax = '0'))
    FROM pg_class c JOIN pg_attribute a ON attrelid = c.oid
    WHERE c.oid = $1 AND attnum > 0 AND NOT attisdropped
"""


def trigger_name(stream_id: str, event: str) -> str:
    return f"_headrace_{stream_id}_{event}"


def printed(value: str) -> str:
    """Give SQL for a value as its type prints it.

    A cast to text may differ from that, and may be a function of the table's owner, which must not
    run with our rights.
    """
    return f"CASE WHEN num_nulls({value}) = 0 THEN format('%s', {value}) COLLATE \"default\" END"


def _fits(capture: Capture, layout: Layout) -> str:
    """Give SQL that holds while the table still has the layout's columns.

    The caller names them, since a write may enter its function just before that is replaced.
    """
    signature = ",".join(f"{f.slot}:{f.name}:{f.declared}" for f in layout.shape.fields)
    arguments = f"'{layout.shape.identity}'::oid, {capture.connection.literal(signature)}"
    return f"{capture.own('has_columns')}({arguments})"


def capture_body(capture: Capture, layout: Layout) -> str:
    """PL/pgSQL prepares each expression anew in every transaction, so a plain write meets few."""
    shape, facts = layout.shape, facts_of(layout.shape)
    table, changes = f"'{shape.identity}'::oid", capture.changes
    fits = _fits(capture, layout)
    by_row = facts.on(shape.identity)["insert"].by_row
    fields = stored_fields(shape)
    columns = "".join(f", {each.column}" for each in fields)

    def typed(sign: int, cause: int) -> str:
        row = ("NEW" if sign > 0 else "OLD") if by_row else "r"
        values = "".join(f", {row}.{quote(each.name)}" for each in fields)
        return (
            f"INSERT INTO {changes} ({HEAD}{columns}) SELECT n, instant, {sign}, {cause}{values}"
            + ("" if by_row else f" FROM {'new' if sign > 0 else 'old'}_rows r")
        )

    def loose(sign: int) -> str:
        age = "new" if sign > 0 else "old"
        rows, row = ("(SELECT ($4).*)", age) if by_row else (f"{age}_rows", "NULL")
        return (
            f"EXECUTE 'INSERT INTO {changes} ({HEAD}, _loose) SELECT $1, $2, {sign}, $3, '"
            f" || texts || ' FROM {rows} r' USING n, instant,"
            f" CASE TG_OP WHEN 'UPDATE' THEN {UPDATE} ELSE {PLAIN} END, {row}"
        )

    def configure(values: list[str]) -> str:
        pairs = zip(PORTABLE_TEXT, values, strict=True)
        return "PERFORM " + ", ".join(f"set_config('{name}', {to}, true)" for name, to in pairs)

    known = _known(layout, "TG_RELID")
    find_source = _find_source(capture, table)
    return f"""
    #variable_conflict use_variable
    DECLARE
        n bigint := nextval('{SEQUENCE}');
        instant bigint := {NOW};
        source oid;
    BEGIN
        IF TG_OP = 'INSERT' AND {known} AND {fits} THEN
            {typed(1, PLAIN)};
            RETURN NULL;
        END IF;
        IF NOT {known} THEN
            {find_source}
            IF TG_RELID <> source AND TG_OP <> 'TRUNCATE' THEN
                INSERT INTO {capture.own("notes")} (part, file, net, emptied)
                VALUES (TG_RELID, pg_relation_filenode(TG_RELID),
                        CASE TG_OP WHEN 'INSERT' THEN 1 WHEN 'DELETE' THEN -1 ELSE 0 END, false);
            END IF;
        END IF;
        IF TG_OP <> 'TRUNCATE' AND {fits} THEN
            IF TG_OP = 'UPDATE' THEN {typed(-1, UPDATE)}; {typed(1, UPDATE)};
            ELSIF TG_OP = 'DELETE' THEN {typed(-1, PLAIN)};
            ELSE {typed(1, PLAIN)};
            END IF;
            RETURN NULL;
        END IF;

        IF source IS NULL THEN {find_source} END IF;
        IF source <> {table} THEN INSERT INTO {capture.own("notes")} (file) VALUES (source); END IF;
        DECLARE
            theirs text[] := ARRAY[{", ".join(f"current_setting('{s}')" for s in PORTABLE_TEXT)}];
            texts text;
        BEGIN
            {_list_texts(by_row=by_row)}
            {configure([f"'{value}'" for value in PORTABLE_TEXT.values()])};
            IF TG_OP = 'TRUNCATE' THEN
                {_truncate(capture, layout, fits)}
            ELSE
                IF TG_OP <> 'INSERT' THEN {loose(-1)}; END IF;
                IF TG_OP <> 'DELETE' THEN {loose(1)}; END IF;
            END IF;
            {configure(["theirs[1]", "theirs[2]", "theirs[3]"])};
        END;
        RETURN NULL;
    END
    """


def _known(layout: Layout, part: str) -> str:
    """Give SQL that holds for a table whose every row is accounted for.

    A partition without our TRUNCATE trigger is that only for as long as it keeps its file.
    """
    facts = facts_of(layout.shape)
    if layout.shape.identity in facts.leaves:
        return f"{part} = '{layout.shape.identity}'::oid"
    guarded = set(facts.leaves) if layout.inserts_only else facts.guarded
    files = [each.file for oid, each in facts.leaves.items() if oid not in guarded]
    tests = [_among(part, sorted(guarded))]
    tests += [_among(f"pg_relation_filenode({part})", files)] if files else []
    return f"({' OR '.join(tests)})"


def _among(oid: str, oids: list[str]) -> str:
    """`= ANY` would build a hash table of them in each transaction."""
    return f"array_position('{{{','.join(oids)}}}'::oid[], {oid}) IS NOT NULL"


def _find_source(capture: Capture, table: str) -> str:
    """Set `source` to the stream's table, whose OID a restore changes. Ignore any other table."""
    holds_trigger = f"tgname = '{trigger_name(capture.id, 'insert')}' AND tgparentid = 0"
    lineage = "(SELECT TG_RELID UNION ALL SELECT relid FROM pg_partition_ancestors(TG_RELID))"
    return f"""
        source := {table};
        IF TG_RELID <> source AND source NOT IN {lineage} THEN
            SELECT tgrelid INTO source FROM pg_trigger
            WHERE {holds_trigger} AND tgrelid = ANY (ARRAY{lineage})
              AND NOT EXISTS (SELECT FROM pg_trigger WHERE {holds_trigger} AND tgrelid = {table});
            IF NOT FOUND THEN RETURN NULL; END IF;
        END IF;"""


def _list_texts(*, by_row: bool) -> str:
    """Set `texts` to SQL for an array of the columns of `r`, by slot.

    The functions that find the names read the current catalog, whatever the snapshot. Reading a
    virtual column from a transition table is an error, and only that shows whether a column that
    is newer than the snapshot is one.
    """
    return f"""
    DECLARE
        names text[];
        newer int[];
        place int;
    BEGIN
        SELECT array_agg(CASE WHEN attgenerated IS DISTINCT FROM 'v' THEN name END ORDER BY slot),
               array_agg(slot) FILTER (WHERE name IS NOT NULL AND attnum IS NULL)
        INTO names, newer FROM (
            SELECT slot, name, max(slot) FILTER (WHERE name IS NOT NULL) OVER () AS last
            FROM pg_class c, generate_series(1, c.relnatts + 64) slot, LATERAL (
                SELECT CASE WHEN has_column_privilege(source, slot::int2, 'SELECT') IS NOT NULL
                THEN (pg_identify_object_as_address('pg_class'::regclass, source, slot))
                     .object_names[3] END) found (name)
            WHERE c.oid = source) slots
        LEFT JOIN pg_attribute ON attrelid = source AND attnum = slot WHERE slot <= last;
        IF newer IS NOT NULL AND TG_OP <> 'TRUNCATE' AND NOT {by_row} THEN
            FOREACH place IN ARRAY newer LOOP
                BEGIN
                    EXECUTE format('SELECT num_nulls(r.%I) FROM %s_rows r LIMIT 1', names[place],
                                   CASE TG_OP WHEN 'DELETE' THEN 'old' ELSE 'new' END);
                EXCEPTION WHEN internal_error THEN names[place] := NULL;
                END;
            END LOOP;
        END IF;
        texts := format('ARRAY[%s]::text[]', array_to_string(ARRAY(
            SELECT replace({quote_text(printed("?"))}, '?', 'r.' || quote_ident(name))
            FROM unnest(names) name), ',', 'NULL'));
    END;"""


def _truncate(capture: Capture, layout: Layout, fits: str) -> str:
    """Record the rows that are about to go. Whatever prevents that is noted, and fails nothing."""
    changes, notes, fields = capture.changes, capture.own("notes"), stored_fields(layout.shape)
    columns = "".join(f", {each.column}" for each in fields)
    values = capture.connection.literal("".join(f", r.{quote(each.name)}" for each in fields))
    guarded = _among("c.oid", sorted(facts_of(layout.shape).guarded))
    return f"""
    DECLARE
        part oid;
        file oid;
        part_rows text;
        removed bigint;
        replica boolean := current_setting('session_replication_role') = 'replica';
    BEGIN
        INSERT INTO {notes} (n, seen)
        SELECT n, CASE WHEN current_setting('transaction_isolation') NOT LIKE 'read %' THEN
            coalesce((SELECT version FROM {capture.this_stream}) + {capture.counted}, -1) END;
        -- Each partition records its own rows. A parent does it for those without a trigger.
        FOR part, file IN
            SELECT c.oid, c.relfilenode FROM pg_class c
            WHERE c.relkind = 'r' AND (c.oid = TG_RELID OR (
                TG_RELID = source
                AND c.oid IN (SELECT relid FROM pg_partition_tree(TG_RELID))
                AND (replica OR source <> '{layout.shape.identity}'::oid OR NOT {guarded})
                AND NOT EXISTS (
                    SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = TG_NAME
                    AND (tgenabled = 'A' OR NOT replica))))
        LOOP
            part_rows := {rows_of("part", "source")};
            IF part_rows IS NULL THEN
                INSERT INTO {notes} (gap) VALUES ({quote_text(_UNREADABLE)});
                CONTINUE;
            ELSIF file <> pg_relation_filenode(part) THEN
                INSERT INTO {notes} (gap) VALUES ({quote_text(UNSEEN_BY_TRUNCATE)});
            END IF;
            EXECUTE CASE WHEN {fits}
                THEN 'INSERT INTO {changes} ({HEAD}{columns}) SELECT $1, $2, -1, {PLAIN}'
                    || {values}
                ELSE 'INSERT INTO {changes} ({HEAD}, _loose) SELECT $1, $2, -1, {PLAIN}, ' || texts
                END || ' FROM ' || part_rows USING n, instant;
            GET DIAGNOSTICS removed = ROW_COUNT;
            IF part <> TG_RELID THEN
                INSERT INTO {notes} (part, file, net, emptied) VALUES (part, file, -removed, true);
            END IF;
        END LOOP;
    EXCEPTION WHEN OTHERS THEN
        INSERT INTO {notes} (gap) VALUES ({quote_text(_UNREADABLE + ": ")} || SQLERRM);
    END;"""
