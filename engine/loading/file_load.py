"""Load the rows of one file that the table does not have yet, and record that it has them."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace

from engine.language.options.copy_select import Metadata
from engine.loading.batches import Cells, Contents
from engine.loading.changes import recognition
from engine.loading.changes.arrival import STALLED_SECONDS, Arrival, seconds_still
from engine.loading.changes.replacing import delete_rows
from engine.loading.changes.samples import Sample
from engine.loading.context import LoadContext
from engine.loading.formats.choose import open_contents
from engine.loading.loader import Check, Loader
from engine.loading.outcome import FileOutcome
from engine.loading.problems import CutShort, Refused
from engine.loading.purge import version_until
from engine.loading.record.record import Entry, Record
from engine.loading.source import Source
from engine.loading.transfer import Transfer, in_thread
from engine.model.time import SECOND, to_datetime
from engine.model.words import counted
from engine.stages.storage import Storage

_CHOICES = (
    "To delete its earlier rows first, set ON_CHANGE = REPLACE. "
    "To load it whole beside them, set ON_CHANGE = RELOAD."
)
_CHANGED = "It changed while it was being read, so it is left for the next load."
_LOADED_AGAIN = "Its content has changed since it was loaded, so it was loaded again, whole."
_UNFINISHED_LINE = "Its last line is still being written, so that is left for the next load."
#: A file that has grown between loads is a log, whose writer may be idle for long.
_IDLE_LOG_SECONDS = 86_400


class Postponed(Exception):
    """The file would replace rows, which must wait until the files that have moved are known."""


@dataclass(slots=True)
class Destination:
    """What the files of one statement share."""

    loader: Loader
    storage: Storage
    context: LoadContext
    record: Record
    #: The deferred constraints, if they are to be checked as the rows are written.
    deferred: Check | None
    may_replace: bool = False
    #: The columns that files have filled.
    written: set[str] = field(default_factory=set)
    #: The rows that VALIDATION_MODE = RETURN_n_ROWS shows, and how many it wants.
    preview: list[list[object]] = field(default_factory=list)
    preview_size: int = 0


class FileLoad:
    """Loads one file. The caller runs it in a savepoint, and undoes that unless it was loaded."""

    def __init__(
        self, to: Destination, source: Source, outcome: FileOutcome, progress: Callable[[], None]
    ) -> None:
        #: The content's hash, if the file is to be deleted after the commit.
        self.purge_digest: str | None = None
        #: Where the file was when it was loaded, if it has only been moved.
        self.moved_from: str | None = None
        self.some_rows: Callable[[], Cells] | None = None
        self._to = to
        self._source = source
        self._outcome = outcome
        self._progress = progress
        self._record = to.record
        self._options = to.loader.plan.wanted.options

        self._lists_all_errors = self._options.validation_mode == "RETURN_ALL_ERRORS"
        self._rereads = self._options.force or self._lists_all_errors
        self._arrival: Arrival
        self._entries: list[Entry] = []
        #: The entry whose rows stay in the table, and count as this file's.
        self._continued: Entry | None = None
        self._replaced: Entry | None = None
        #: The table follows the file's latest content, and not every content that it has had.
        self._follows = self._options.on_change == "REPLACE" or bool(self._options.merge_on)
        self._at_end = AsyncExitStack()

    async def run(self, *, is_known: bool) -> bool:
        """`is_known` says that the record has its path. Return False if it has no new rows."""
        async with self._at_end:
            return await self._run(is_known=is_known)

    async def _run(self, *, is_known: bool) -> bool:
        source, outcome = self._source, self._outcome
        try:
            self._arrival = arrival = await in_thread(Arrival, self._to.storage, source)
        except Refused as refusal:
            outcome.refuse(refusal.problem)
            if not await in_thread(self._to.storage.is_unchanged, source.file):
                outcome.skip(_CHANGED)
            return True
        outcome.subject += f" {arrival.digest}"
        sample, may_be_unfinished = None, False
        try:
            if is_known and await self._is_recorded():
                return False
            is_blind = is_known and arrival.has_writer is None
            earlier = await self._record.related([arrival.path], [], "") if is_blind else []
            await in_thread(arrival.examine, self._to.context.admits, earlier)
            if arrival.is_cut and (not source.size or await self._is_recorded()):
                outcome.skip(_UNFINISHED_LINE)
            elif self._options.skip_footer and (arrival.is_cut or arrival.has_writer):
                outcome.skip("It is still being written, so its last lines may not be its footer.")
            elif (sample := await self._load()) is None:
                return False
        except Refused as refusal:
            outcome.refuse(refusal.problem)
            may_be_unfinished = isinstance(refusal, CutShort) or source.is_known_binary
        has_changed = await in_thread(arrival.has_changed)
        if has_changed and not await in_thread(arrival.has_only_grown):
            outcome.skip(_CHANGED)
        elif may_be_unfinished and (has_changed or arrival.has_writer):
            outcome.skip("It is still being written, so it is left for the next load.")
        elif sample is not None and outcome.is_loaded:
            await self._record_load(sample, is_open=has_changed or bool(arrival.has_writer))
        if outcome.is_skipped or arrival.is_cut:
            await self._warn_if_stalled()
        return True

    async def _is_recorded(self) -> bool:
        """Say whether this content was loaded from this path, and note how the file now looks."""
        arrival = self._arrival
        if self._rereads or not await self._record.has(arrival.path, arrival.digest):
            return False
        entries = await self._record.related([arrival.path], [], "")
        entry = next((each for each in entries if each.digest == arrival.digest), None)
        if self._follows and entries and entry is not entries[0]:
            return False  # the table has the rows of a later content
        purge_at = 0
        if entry:
            seen = self._as_seen(entry)
            if entry.purge_at and not arrival.is_cut:
                self._purge_when_due(seen, entry.purge_at)
            if seen != entry:
                await self._record.save([seen])
            purge_at = seen.purge_at
        if version := version_until(arrival.version, purge_at):
            await self._record.set_version(arrival.path, arrival.digest, version)
        return True

    async def _load(self) -> Sample | None:
        """Return a sample of the file's rows, or None if it has only been moved or packed anew."""
        arrival, to = self._arrival, self._to
        heads = [*arrival.heads, arrival.digest]
        paths = [arrival.path, *recognition.former_paths(arrival.path)]
        self._entries = await self._record.related(paths, heads, arrival.inode)
        earlier = None
        if self._entries:
            earlier = await in_thread(recognition.find_earlier, arrival, self._current_entries())
        if earlier and earlier.is_all and not self._rereads:
            await self._record_move(earlier.entry)
            return None
        if not (earlier and earlier.is_all) and await self._is_deferred_as_a_copy():
            return Sample()
        contents = await in_thread(open_contents, self._source, to.loader.plan.wanted)
        only_checks = self._lists_all_errors and earlier and not self._options.force
        after_line = 0
        if self._entries and not only_checks:
            if earlier:
                after_line = await self._resume(earlier, contents)
            else:
                await self._handle_rewrite(contents)
        metadata = {
            Metadata.FILENAME: arrival.file.name,
            Metadata.CONTENT_KEY: arrival.digest,
            Metadata.LAST_MODIFIED: self._timestamp(arrival.file.modified),
            Metadata.START_SCAN_TIME: self._timestamp(to.context.now),
        }
        transfer = Transfer(
            to.loader, contents, metadata, self._outcome, self._progress, after_line
        )
        if to.preview_size:
            to.preview += await transfer.preview(to.preview_size - len(to.preview))
        elif to.context.merging and not only_checks:
            merge = await self._at_end.enter_async_context(
                to.context.merging(transfer, to.deferred)
            )
            await merge()
        else:
            await (transfer.run_batches(write=False) if only_checks else transfer.load(to.deferred))
        self._outcome.notes += dict.fromkeys(contents.notes)
        to.written |= transfer.written
        self.some_rows = transfer.some_rows
        return transfer.sample

    def _current_entries(self) -> list[Entry]:
        """Leave out the contents of its path whose rows a later one may have updated."""
        if not self._options.merge_on:
            return self._entries
        outdated = [entry for entry in self._entries if entry.path == self._arrival.path][1:]
        return [entry for entry in self._entries if entry not in outdated]

    async def _is_deferred_as_a_copy(self) -> bool:
        arrival = self._arrival
        entries = [*self._entries, *self._record.added(arrival.digest)]
        is_known = any(entry.path == arrival.path for entry in entries)
        if not entries or (self._follows and is_known) or self._options.force:
            return False
        if original := await in_thread(recognition.find_original, arrival, entries):
            why = (
                f"It is equal to {original.path}, which was loaded and may be about to be deleted. "
                f"So it is left for a load after {STALLED_SECONDS // 60} minutes."
            )
            self._outcome.skip(why)
            self._outcome.warning = why if await self._is_for_an_event() else None
        return original is not None

    async def _resume(self, earlier: recognition.LoadedPrefix, contents: Contents) -> int:
        """For a file that starts with what was loaded, give the last line to leave out."""
        entry = earlier.entry
        if not self._options.force:
            line, was_continued = await in_thread(
                recognition.loaded_lines, self._source, earlier.length, contents.line_end
            )
            if not was_continued and not self._options.skip_footer:
                self._continued = entry
                self._outcome.notes.append(
                    f"It has grown since it was loaded{self._as(entry)}, "
                    f"so only what follows line {line:,} is new."
                )
                return line
            if not (self._options.on_change or self._options.merge_on):
                if recognition.was_purged(self._arrival, entry):
                    return 0  # a new file, which starts like the last by chance
                was = "had no line end" if was_continued else "was taken for its footer"
                raise Refused(
                    f"this line {was} when the file was loaded{self._as(entry)}, and the file has "
                    f"gone on from there. {_CHOICES}",
                    line,
                )
        await self._load_again(entry)
        return 0

    async def _handle_rewrite(self, contents: Contents) -> None:
        """Deal with any earlier rows of a file that starts with nothing that was loaded."""
        arrival, outcome = self._arrival, self._outcome
        own = [entry for entry in self._entries if entry.path == arrival.path]
        if self._options.on_change == "REPLACE" and own and not own[0].is_moved:
            await self._load_again(own[0])
            return
        is_allowed = self._options.on_change or self._options.merge_on or self._options.force
        corrected = None
        if not is_allowed or (self._to.loader.plan.file_column and not self._options.merge_on):
            corrected = await in_thread(
                recognition.find_corrected, arrival, self._entries, contents, self._to.loader.plan
            )
        if corrected and not is_allowed:
            raise Refused(
                f"it was loaded before{self._as(corrected)} and has been rewritten, with many of "
                f"the same rows. {_CHOICES}"
            )
        if corrected:
            await self._load_again(corrected)
        elif own and not (own[0].is_purged or own[0].is_moved):
            outcome.notes.append(_LOADED_AGAIN)

    async def _load_again(self, entry: Entry) -> None:
        to = self._to
        if self._options.on_change != "REPLACE":
            self._continued = entry
            if entry.digest != self._arrival.digest:
                self._outcome.notes.append(_LOADED_AGAIN)
            return
        if not to.may_replace:
            raise Postponed
        deleted = await delete_rows(to.loader, entry, self._arrival.file.name)
        self._replaced, self._outcome.deleted_rows = entry, deleted
        self._outcome.notes.append(f"It replaced {counted(deleted, 'row')} that it had before.")

    async def _record_move(self, entry: Entry) -> None:
        """Record the new path, or the new packing, of a content that was loaded."""
        if entry.path != self._arrival.path:
            self.moved_from = entry.path
        await self._retire(entry)
        self._record.add(await self._as_loaded(entry), self._arrival.version, 0, 0)

    async def _record_load(self, sample: Sample, *, is_open: bool) -> None:
        arrival, outcome, before = self._arrival, self._outcome, self._continued
        if self._options.validation_mode:
            return
        if superseded := before or self._replaced:
            await self._retire(superseded)
        if self._replaced:
            await self._record.forget_path(arrival.path)
        elif self._options.merge_on and any(each.path == arrival.path for each in self._entries):
            await self._record.forget_versions(arrival.path)
        entry = await self._as_loaded(before or Entry("", "", 0))
        entry.sample = sample
        entry.names = list(dict.fromkeys([*entry.names, arrival.file.name]))
        entry.rows += outcome.good_rows
        # Bad rows that an earlier load left out are still in the file, unless it was read again.
        entry.errors = outcome.errors + (entry.errors if outcome.rows_parsed < sample.rows else 0)
        if arrival.is_cut:
            entry.ends_lines = before.ends_lines if before else None
            outcome.notes.append(_UNFINISHED_LINE)
        else:
            entry.ends_lines = arrival.ends_its_line and not (before and before.ends_lines is False)
        if self._options.purge:
            if entry.errors:
                outcome.notes.append("PURGE left it, since some of its rows were not loaded.")
            elif is_open or arrival.is_cut:
                outcome.notes.append("PURGE left it, since it is still being written.")
            else:
                self._purge_when_due(entry, self._time_to_purge())
        version = version_until(arrival.version, entry.purge_at)
        self._record.add(entry, version, outcome.good_rows, outcome.errors)

    def _time_to_purge(self) -> int:
        """Give when to purge, or 0 for now. Text whose writer cannot be seen may still grow."""
        patience = _IDLE_LOG_SECONDS if self._continued else STALLED_SECONDS
        left = patience - seconds_still(self._arrival.file)
        if self._arrival.has_writer is not None or self._source.is_known_binary or left <= 0:
            return 0
        due = self._to.context.now + int(left) * SECOND
        self._outcome.notes.append(
            "PURGE cannot see whether a program is still writing it, so it is left for the first "
            f"load after {to_datetime(due, self._to.context.zone):%Y-%m-%d %H:%M:%S}."
        )
        return due

    def _purge_when_due(self, entry: Entry, due: int) -> None:
        entry.is_purged = True
        may_purge = self._options.purge and not self._options.validation_mode
        if may_purge and due <= self._to.context.now:
            self.purge_digest = self._arrival.digest
        else:
            entry.purge_at = due

    async def _retire(self, entry: Entry) -> None:
        """Keep the entry at a path that its file has left, to recognise a correction put there."""
        if entry.path != self._arrival.path:
            await self._record.save([replace(entry, is_moved=True)])
        else:
            await self._record.drop_details(entry)

    async def _as_loaded(self, entry: Entry) -> Entry:
        """It is dated after every other entry, since the clocks of several nodes may differ."""
        new, content = self._as_seen(entry), self._arrival.content
        new.length, new.content = await in_thread(content) if self._source.packing() else content()
        new.head = self._arrival.heads[-1]
        new.loaded_at = max([self._to.context.now, *(each.loaded_at + 1 for each in self._entries)])
        return new

    def _as_seen(self, entry: Entry) -> Entry:
        arrival = self._arrival
        return replace(
            entry,
            path=arrival.path,
            digest=arrival.digest,
            size=self._source.size,
            modified=arrival.file.modified,
            inode=arrival.inode,
            is_purged=False,
            purge_at=0,
            is_moved=False,
        )

    def _as(self, entry: Entry) -> str:
        return "" if entry.path == self._arrival.path else f" as {entry.path}"

    def _timestamp(self, instant: int) -> str:
        return to_datetime(instant, self._to.context.zone).isoformat(" ")

    async def _warn_if_stalled(self) -> None:
        arrival = self._arrival
        is_stalled = seconds_still(arrival.file) > STALLED_SECONDS
        if arrival.has_writer and is_stalled:
            self._outcome.warning = (
                "A program has it open, and has left its end unfinished for over "
                f"{STALLED_SECONDS // 60} minutes. That part was not loaded."
            )
        seems_cut = arrival.has_writer is None and arrival.is_cut
        if seems_cut and (is_stalled or await self._is_for_an_event()):
            self._outcome.warning = (
                "Its last line seems unfinished, and was not loaded. "
                "If it is whole, add a line end."
            )

    async def _is_for_an_event(self) -> bool:
        """Say whether an event started this load, and so will start no other for this file."""
        return await in_thread(self._arrival.has_settled, self._to.context.admits)
