"""`headrace state backup` and `headrace state copy`."""

import argparse
import asyncio
from pathlib import Path

from engine.config.load import load_service_settings
from engine.model.errors import HeadraceError
from engine.store.postgres.copying import back_up, copy_to_postgres


def run(args: argparse.Namespace) -> int:
    service = load_service_settings(args.config)
    named = service.state
    state = named if isinstance(named, Path) else service.data_dir / "state.db"
    target = args.target or args.to
    if args.action == "backup":
        if isinstance(named, str):
            raise HeadraceError("this state is in PostgreSQL: pg_dump --schema headrace_state")
        if not target:
            raise HeadraceError("name the file to write: headrace state backup FILE")
        back_up(state, Path(target))
        print(f"Backed up {state} to {target}.")
        return 0
    url = target or named
    if not isinstance(url, str) or not url.startswith(("postgresql://", "postgres://")):
        raise HeadraceError('set state = "postgresql://.." under [service], or give that URL here.')
    counts = asyncio.run(copy_to_postgres(state, url))
    print(
        f"Copied {counts['objects']:,} objects, {counts['runs']:,} runs and all the rest."
        + ("" if url == named else " Now set state to that URL under [service].")
    )
    return 0
