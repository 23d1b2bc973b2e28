"""COPY INTO from a stage, with the parts that MERGE_ON and SCHEMA_EVOLUTION add to the load."""

from dataclasses import replace
from functools import partial

from engine.copying.files.evolution import evolve, survey_stage
from engine.copying.files.exact import ExactReader
from engine.copying.files.merging import Merger
from engine.language.statements.copy import CopyInto
from engine.loading.context import LoadContext, Loaded
from engine.loading.copy import copy_into, load_options
from engine.loading.outcome import load_result
from engine.model.errors import HeadraceError
from engine.warehouse.connection import Connection


async def load_files(statement: CopyInto, connection: Connection, context: LoadContext) -> Loaded:
    """As `copy_into`."""
    options = load_options(statement, context.stage(statement.stage), context)
    if options.merge_on:
        context = replace(context, merging=Merger().merging)
    if not options.schema_evolution:
        return await copy_into(statement, connection, context)
    if statement.select or statement.columns:
        raise HeadraceError(
            "SCHEMA_EVOLUTION loads every column as the files have it, so it takes neither a "
            "transform nor a list of columns."
        )
    async with connection.transaction():
        survey = await survey_stage(statement, options, connection, context)
        changes = await evolve(statement.table, options, connection, survey)
        if (table := await connection.describe(statement.table)) is None:
            notice = f'Table "{statement.table}" was not created, since no file gave its columns.'
            return Loaded(load_result(survey.refused, 0, [notice], options))
        reader = partial(ExactReader, types=await connection.tables.types(table))
        context = replace(context, reader=reader, paths=survey.paths)
        loaded = await copy_into(statement, connection, context)
    notices = [*changes, *loaded.result.notices]
    return replace(loaded, result=replace(loaded.result, notices=notices))
