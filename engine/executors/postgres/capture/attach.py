"""Put a stream's triggers on its PostgreSQL table, and say what they will miss."""

from dataclasses import replace

from engine.executors.postgres.capture import triggers
from engine.executors.postgres.capture.catalog import (
    Facts,
    Trigger,
    facts_of,
    progress_of,
    recording,
    rows_are_hidden,
)
from engine.executors.postgres.capture.locks import GIVE_WAY, racing_ddl, wait_for_holders
from engine.streams.capture import Capture, in_use
from engine.streams.layout import Layout, Shape
from engine.warehouse.connection import Connection

_TRANSITIONS = {
    "insert": "NEW TABLE new_rows",
    "update": "OLD TABLE old_rows NEW TABLE new_rows",
    "delete": "OLD TABLE old_rows",
}
_HOLDERS = """
    SELECT tgrelid::regclass::text, bool_or(tgparentid = 0 AND tgname LIKE '%insert')
               AND has_table_privilege(tgrelid, 'UPDATE, DELETE, TRUNCATE')
    FROM pg_trigger WHERE tgfoid = to_regproc($1) GROUP BY tgrelid
"""
# Whoever was allowed to consume a stream of format 1 needs its other tables now.
_SAME_GRANTS = """
    SELECT format('GRANT %s ON %s TO %s', privilege_type, $2::text,
                  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass($1)
"""
# The settings are PostgreSQL's defaults, so most sessions would print the same.
_DIGEST = """(record) RETURNS text LANGUAGE plpgsql STABLE PARALLEL SAFE
    SET TimeZone = 'UTC' SET DateStyle = 'ISO' SET IntervalStyle = 'postgres'
    SET extra_float_digits = 1 SET bytea_output = 'hex' AS 'BEGIN RETURN md5($1::text); END'
"""
# For `scans`. The row with no hint has the sums of the consumed images, and the highest
# slot that one had as text. The other has what the last audit found, so that an audit and a
# consumer never write the same row.
_TALLY = """sums jsonb DEFAULT '{}', hint text, due_at int8 DEFAULT 0, wasted float8 DEFAULT 0,
    doubted int[] DEFAULT '{}', guessed int[] DEFAULT '{}', was_blind bool DEFAULT false,
    widest int"""
_STRAYS = """
    SELECT format('%I.%I', nspname, relname)
    FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid JOIN pg_namespace n ON n.oid = relnamespace
    WHERE pg_trigger.oid = ANY ($1::text[]::oid[]) AND pg_has_role(relowner, 'USAGE')
"""


def events(layout: Layout) -> list[str]:
    return ["insert"] if layout.inserts_only else [*_TRANSITIONS, "truncate"]


def is_whole(layout: Layout, shape: Shape) -> bool:
    """Say whether the table has all the triggers that it needs, and all of them fire."""
    facts = facts_of(shape)
    present = facts.on(shape.identity)
    return (
        all(event in present for event in events(layout))
        and (present["insert"].by_row or not facts.needs_row_triggers)
        and all(each.fires for each in facts.triggers.values() if each.table in facts.tables)
    )


async def place_triggers(capture: Capture, layout: Layout, shape: Shape) -> Layout:
    """Make the triggers fit, and give the layout that records them. `shape` is the table now.

    A partition that the layout does not list is left alone until its rows have been counted.
    """
    connection, known, facts = capture.connection, facts_of(layout.shape), facts_of(shape)
    function, root = capture.own("capture"), shape.identity
    # Dropping a trigger shuts readers out of the table as well, so it is done only if it must be.
    if not is_whole(layout, shape) or set(facts.on(root)) != set(events(layout)):
        await remove_triggers(capture)
        await write_function(capture, "BEGIN RETURN NULL; END")
        facts = replace(facts, triggers={})
    steps: list[tuple[str, str]] = []
    for table, event, found in _wanted(layout, facts):
        part, name = facts.tables[table], triggers.trigger_name(capture.id, event)
        if table not in known.tables:
            continue
        if not found:
            each = "FOR EACH ROW"
            if event != "truncate" and not facts.needs_row_triggers:
                each = f"REFERENCING {_TRANSITIONS[event]}"
            when = f"AFTER {event} ON {part.sql} {each}"
            when = f"BEFORE TRUNCATE ON {part.sql}" if event == "truncate" else when
            steps.append((table, f"CREATE TRIGGER {name} {when} EXECUTE FUNCTION {function}()"))
        if _may_alter(facts, table) and not (found and found.enabled == "A"):
            steps.append((table, f"ALTER TABLE {part.sql} ENABLE ALWAYS TRIGGER {name}"))
    # A detached partition keeps its TRUNCATE trigger, which then does nothing.
    strays = [oid for oid, each in facts.triggers.items() if each.table not in facts.tables]
    for (stray,) in await connection.fetch(_STRAYS, strays) if strays else ():
        await wait_for_holders(connection, [stray], readers=True)
        name = triggers.trigger_name(capture.id, "truncate")
        steps.append(("", f"DROP TRIGGER {name} ON {stray}"))
    if steps:
        tables = {table for table, _ in steps if table}
        await wait_for_holders(
            connection, facts.tables if root in tables else tables, readers=False
        )
        with racing_ddl():
            await capture.run("; ".join(statement for _, statement in steps))
    after = await capture.inspect(shape.table)
    if after is None or after.identity != root:
        raise in_use()
    return recording(layout, _with_triggers(known, facts_of(after)), progress_of(layout))


async def write_function(capture: Capture, body: str) -> None:
    function = capture.own("capture")
    await capture.run(
        # As its definer, so that the application needs no rights in our schema.
        f"CREATE OR REPLACE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER"
        f" SET search_path = pg_catalog, pg_temp AS {capture.connection.literal(body)}",
        # Whoever adds a partition needs this, for the trigger that PostgreSQL copies to it.
        f"GRANT EXECUTE ON FUNCTION {function} TO PUBLIC",
    )


async def create_helpers(capture: Capture) -> None:
    for part, columns in (("notes", triggers.NOTES), ("tally", _TALLY)):
        table = capture.own(part)
        if not await capture.connection.has_own_table(capture.own_name(part).name):
            # A publication FOR ALL TABLES would refuse our DELETE without a replica identity.
            await capture.run(
                f"CREATE TABLE {table} ({columns}); ALTER TABLE {table} REPLICA IDENTITY FULL"
            )
            grants = await capture.fetch(_SAME_GRANTS, capture.changes, table)
            await capture.run(*(grant for (grant,) in grants))
    tally = capture.own("tally")
    await capture.run(
        f"INSERT INTO {tally} (hint) SELECT unnest(ARRAY[NULL, ''])"
        f" WHERE NOT EXISTS (TABLE {tally})",
        f"CREATE OR REPLACE FUNCTION {capture.own('give_way')}(oid[]) RETURNS boolean"
        f" LANGUAGE plpgsql AS {capture.connection.literal(GIVE_WAY)}",
        f"CREATE OR REPLACE FUNCTION {capture.own('digest')}{_DIGEST}",
        f"GRANT EXECUTE ON FUNCTION {capture.own('digest')} TO PUBLIC",
    )


async def remove_triggers(capture: Capture) -> None:
    function = capture.own("capture")
    if tables := await capture.fetch(_HOLDERS, function):
        await wait_for_holders(capture.connection, [table for table, _ in tables], readers=True)
    # Writers lock a table before its partitions, and DROP would go the other way.
    with racing_ddl():
        await capture.run(*(f"LOCK {table}" for table, may_lock in tables if may_lock))
    # Unlike DROP TRIGGER, this does not need the table's owner. Format 1's triggers called `fits`.
    helpers = f"{capture.own('has_columns')}, {capture.own('fits')}"
    await capture.run(f"DROP FUNCTION IF EXISTS {function}, {helpers} CASCADE")


def for_the_owner(stream_id: str, layout: Layout) -> str:
    """Give the statements, if any, that make the triggers fire for a replica's writes as well."""
    facts, clauses = facts_of(layout.shape), dict[str, list[str]]()
    for table, event, found in _wanted(layout, facts):
        if not (found and found.enabled == "A") and not _may_alter(facts, table):
            name = triggers.trigger_name(stream_id, event)
            clauses.setdefault(facts.tables[table].sql, []).append(f"ENABLE ALWAYS TRIGGER {name}")
    return " ".join(f"ALTER TABLE {table} {', '.join(each)};" for table, each in clauses.items())


async def hidden_rows(connection: Connection, shape: Shape) -> str | None:
    """Say how to let our role see all of a table's rows, if it does not."""
    oid, table = f"{shape.identity}::oid", facts_of(shape).tables[shape.identity].sql
    [(role, granted, hidden)] = await connection.fetch(
        f"SELECT quote_ident(current_user), has_table_privilege({oid}, 'SELECT'),"
        f" {rows_are_hidden(oid)}"
    )
    if not granted:
        return f'role {role} may not read "{shape.table}". Run GRANT SELECT ON {table} TO {role}.'
    if not hidden:
        return None
    return (
        f'row-level security hides rows of "{shape.table}" from role {role}, so initial rows and '
        f"TRUNCATE cannot be captured. Have its owner run CREATE POLICY headrace ON {table} FOR "
        f"SELECT TO {role} USING (true), and leave the role out of any restrictive policy; or "
        f"have a superuser run ALTER ROLE {role} BYPASSRLS."
    )


def blind_spots(stream_id: str, layout: Layout) -> list[str]:
    """Warn of the writes that the triggers will miss."""
    facts, warnings = facts_of(layout.shape), []
    if statements := for_the_owner(stream_id, layout):
        warnings.append(
            "Writes with session_replication_role = replica are not captured until the table's "
            f"owner runs: {statements}"
        )
    unguarded = [part.sql for part in facts.leaves.values() if not part.may_add_triggers]
    if unguarded and not layout.inserts_only:
        warnings.append(
            "A TRUNCATE or a rewrite of these partitions makes the stream stale, until the "
            f"warehouse's role is granted TRIGGER on them: {', '.join(unguarded)}"
        )
    return warnings


def _wanted(layout: Layout, facts: Facts) -> list[tuple[str, str, Trigger | None]]:
    """List our triggers: table, event, and the one that is there. PostgreSQL copies the rest."""
    root = layout.shape.identity
    wanted = [(root, event) for event in events(layout)]
    if not layout.inserts_only:
        leaves = (oid for oid, part in facts.leaves.items() if part.may_add_triggers)
        wanted += [(oid, "truncate") for oid in leaves if oid != root]
    present = {(each.table, each.event): each for each in facts.triggers.values()}
    return [(table, event, present.get((table, event))) for table, event in wanted]


def _may_alter(facts: Facts, table: str) -> bool:
    """Altering a partitioned table's trigger alters its copies too."""
    part = facts.tables[table]
    return all(each.owned for each in facts.tables.values()) if part.kind == "p" else part.owned


def _with_triggers(known: Facts, after: Facts) -> Facts:
    """Record what we did to the triggers, and nothing that others did since the last audit."""
    recorded = {}
    for oid, each in after.triggers.items():
        earlier = known.triggers.get(oid)
        if earlier or each.table in known.tables:
            made_always = earlier and (earlier.enabled, each.enabled) == ("O", "A")
            recorded[oid] = earlier if earlier and not made_always else each
    return replace(known, triggers=recorded)
