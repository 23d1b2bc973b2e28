"""What `headrace check` says of stages."""

import os
from collections.abc import AsyncIterator

from anyio import to_thread

from engine.commands.stages import format_of
from engine.config.config import Config
from engine.config.stages import bucket_of
from engine.executors.warehouses import Warehouses
from engine.loading.files import open_bucket
from engine.model.errors import HeadraceError
from engine.model.kinds import FILE_FORMAT
from engine.model.loading import StageDef
from engine.model.results import Finding


def _try_bucket(config: Config, stage: StageDef) -> Finding:
    subject = f"stage {stage.name}"
    try:
        bucket = bucket_of(config, stage.name)
        has_any = open_bucket(bucket).client.has_any(bucket.url)
    except HeadraceError as error:
        return Finding(subject, "error", error.message)
    return Finding(subject, "ok", f"listed {bucket.url}{'' if has_any else ', which is empty'}")


async def check_stages(config: Config, warehouses: Warehouses) -> AsyncIterator[Finding]:
    for declared in config.objects.values():
        if not isinstance(stage := declared.definition, StageDef):
            continue
        subject, folder = f"stage {stage.name}", stage.folder(config.folder)
        if stage.is_bucket:
            yield await to_thread.run_sync(_try_bucket, config, stage, abandon_on_cancel=True)
        elif not folder.exists():
            yield Finding(subject, "warning", f"{folder} does not exist yet")
        elif not folder.is_dir() or not os.access(folder, os.R_OK | os.X_OK):
            yield Finding(subject, "error", f"{folder} is not a folder that can be read")
        else:
            yield Finding(subject, "ok", str(folder))
        if (name := format_of(stage)) and (FILE_FORMAT.name, name.key) not in config.objects:
            yield Finding(subject, "warning", f'the config declares no file format "{name}"')
