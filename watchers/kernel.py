"""One watchfiles loop for every folder. It only wakes scans, so it may lose or repeat anything."""

import asyncio
import os
from collections.abc import Callable, Mapping
from pathlib import Path

import anyio
import structlog

#: watchfiles checks this often. It trades idle CPU against the time until a scan wakes.
_STEP_MS = 7
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 30.0
#: The pause after a third failure, which is logged. One or two may be a folder that has just gone.
_PAUSE_WHEN_LOGGED = 1.0
#: watchfiles returns this often even if nothing has changed, which shows that it is watching.
_TIMEOUT_MS = 5_000

_log = structlog.get_logger()
Wake = Callable[[], None]


class Notifier:
    """Wakes a folder's watchers when the kernel reports a change in it."""

    def __init__(self) -> None:
        self._folders: dict[Wake, dict[str, int]] = {}
        self._wakes: dict[str, set[Wake]] = {}
        self._stale = asyncio.Event()
        #: Why there are no notifications, while there are none.
        self.trouble: str | None = None

    def subscribe(self, wake: Wake, folders: Mapping[Path, int]) -> None:
        """Call `wake` for a change directly in `folders`, given with their inodes, and no other."""
        names = {str(folder): inode for folder, inode in folders.items() if _is_utf8(str(folder))}
        before = self._folders.pop(wake, {})
        if names:
            self._folders[wake] = names
        for name, _ in names.items() - before.items():
            if name not in self._wakes or name in before:
                self._stale.set()
            self._wakes.setdefault(name, set()).add(wake)
        for name in before.keys() - names.keys():
            self._wakes[name].discard(wake)
            if not self._wakes[name]:
                del self._wakes[name]
                self._stale.set()

    async def run(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            await self._stale.wait()
            self._stale.clear()
            try:
                await self._watch()
                pause = _FIRST_PAUSE
            except* (OSError, RuntimeError) as errors:
                # Mostly the kernel's limits. The scans go on at their own pace.
                pause = min(pause * 4, _LONGEST_PAUSE)
                if pause >= _PAUSE_WHEN_LOGGED and not self.trouble:
                    self.trouble = _explain(errors)
                    _log.warning("file notifications are off", error=self.trouble)
            await anyio.sleep(pause)

    async def _watch(self) -> None:
        # Cancelling watchfiles takes seconds, whereas it checks its stop event at every step.
        async with anyio.create_task_group() as group:
            group.start_soon(self._relay)
            try:
                await self._stale.wait()
            finally:
                self._stale.set()

    async def _relay(self) -> None:
        if not self._wakes:
            return
        from watchfiles import awatch  # slow to import, and many services watch no folder

        folders = await anyio.to_thread.run_sync(
            _existing, list(self._wakes), abandon_on_cancel=True
        )
        if not folders:
            return
        # These scans begin once the watches below are set, and find what came before them.
        for wake in self._folders:
            wake()
        try:
            async for changes in awatch(
                *folders,
                watch_filter=None,
                step=_STEP_MS,
                debounce=_STEP_MS,
                stop_event=self._stale,
                rust_timeout=_TIMEOUT_MS,
                yield_on_timeout=True,
                recursive=False,
                force_polling=False,
                ignore_permission_denied=True,
            ):
                if self.trouble:
                    self.trouble = None
                    _log.info("file notifications are on again")
                self._deliver({path for _, path in changes})
        except* RuntimeError as errors:  # watchfiles ends at the first name that is not UTF-8
            if not errors.subgroup(lambda error: "Unable to decode" in str(error)):
                raise
            self._stale.set()

    def _deliver(self, paths: set[str]) -> None:
        if paths & self._wakes.keys():  # a watch does not follow a folder that is replaced
            self._stale.set()
        for folder in {path.rpartition(os.sep)[0] or os.sep for path in paths}:
            for wake in self._wakes.get(folder, ()):
                wake()


def _explain(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (
        f"The kernel sends no notifications ({error}), so a change waits for the next look. "
        "Raise fs.inotify.max_user_instances or max_user_watches, or the limit on open files."
    )


def _existing(folders: list[str]) -> list[str]:
    return [folder for folder in folders if Path(folder).is_dir()]


def _is_utf8(name: str) -> bool:
    return name == name.encode(errors="replace").decode()
