"""Divide an export's rows among its files, each of which is written under a hidden name."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter

from engine.exporting.formats.base import Format, Records, Writer
from engine.exporting.leftovers import hidden_name
from engine.exporting.paths import checked, exists_already, partition_folder, writing
from engine.exporting.publishing import HiddenFile, mark_of
from engine.language.options.export import ExportOptions
from engine.model.errors import HeadraceError
from engine.stages.destination import Destination, NewFile
from engine.warehouse.rows import Row

MAX_FILES = 10_000


class _Output:
    """Counts a file's bytes. Once the file is abandoned, it drops them."""

    def __init__(self, file: NewFile) -> None:
        self.file = file
        self.bytes = 0
        self.is_abandoned = False

    def write(self, data: bytes) -> None:
        if not self.is_abandoned:
            self.file.write(data)
            self.bytes += len(data)


class Files:
    """One file is open at a time. Every method blocks."""

    def __init__(
        self,
        destination: Destination,
        options: ExportOptions,
        query_id: str,
        owner: str,
        is_partitioned: bool,
    ) -> None:
        #: Those that are whole, and how many rows each has.
        self.written: list[tuple[HiddenFile, int]] = []
        self.rows = 0
        self._destination = destination
        self._options = options
        self._owner = owner
        self._is_partitioned = is_partitioned
        self._query_id = query_id
        #: How many files each partition has.
        self._counts: dict[str, int] = {}
        self._partition = ""
        self._path = options.path("", self._query_id, 0)
        self._output: _Output | None = None
        self._writer: Writer | None = None
        #: Of the open file: its bytes before compression, its rows, and what it will replace.
        self._size = self._rows = 0
        self._replaces = ""

    def check(self) -> None:
        """Refuse a bad or taken path before the query runs."""
        path = checked(self._path)
        if not self._is_partitioned:
            self._replaced(path)

    def start(self, file_format: Format) -> None:
        self.format = file_format

    def add(self, rows: Sequence[Row]) -> None:
        """With partitions, each row lies between its number and its partition, and is in order."""
        if not self._is_partitioned:
            self.add_records(self.format.encode(rows))
            return
        for value, group in groupby(rows, itemgetter(-1)):
            if (partition := partition_folder(value)) != self._partition:
                self._close()
                self._partition = partition
            self.add_records(self.format.encode([row[1:-1] for row in group]))

    def add_records(self, records: Records) -> None:
        if self.add_whole(records, len(records)):
            return
        if len(records) > 1:
            self.add_records(records[: len(records) // 2])
            self.add_records(records[len(records) // 2 :])
        elif self._options.single:
            raise HeadraceError(
                f'"{self._path}" would be larger than MAX_FILE_SIZE, which is '
                f"{self._options.max_file_size:,} bytes before compression."
            )
        else:
            self._close()
            self.add_records(records)

    def add_whole(self, records: Records, rows: int) -> bool:
        """Write records that hold so many rows, unless the open file lacks the room for them."""
        writer = self._writer or self._open()
        if limit := self._options.max_file_size:
            size = self._size + self.format.size(records)
            is_too_large_for_any = rows == 1 and not self._rows and not self._options.single
            if size > limit and not is_too_large_for_any:
                return False
            self._size = size
        with writing(self._path):
            writer.write(records)
        self._rows += rows
        self.rows += rows
        return True

    def finish(self) -> None:
        """With no rows a prefix gets no file, unless an earlier export's must be replaced."""
        is_empty = not (self.rows or self._is_partitioned)
        if is_empty and (self._options.single or self._replaced(checked(self._path))):
            self._open()
        self._close()
        lasts = {file["path"].rpartition("/")[0]: file for file, _ in self.written}
        for file in lasts.values():
            file["ends_series"] = not self._options.single

    def abandon(self) -> None:
        if output := self._output:
            output.is_abandoned = True
            output.file.abandon()
            if self._writer:
                self._writer.abandon()
        with suppress(HeadraceError, OSError):
            for file, _ in self.written:
                self._destination.delete(file["hidden"])

    def _replaced(self, path: str) -> str:
        with writing(path):
            found = self._destination.find(path)
        if found and not self._options.overwrite:
            raise exists_already(path)
        return mark_of(found)

    def _open(self) -> Writer:
        if len(self.written) >= MAX_FILES:
            raise HeadraceError(
                f"an export writes at most {MAX_FILES:,} files. Raise MAX_FILE_SIZE, or give "
                "PARTITION BY fewer values."
            )
        number = self._counts.get(self._partition, 0)
        if number and self._options.single:
            raise HeadraceError(
                f'two values of PARTITION BY lead to the folder "{self._partition}", or the '
                "warehouse sorts them as one. Make them differ in more than spaces or slashes."
            )
        self._counts[self._partition] = number + 1
        self._path = path = checked(self._options.path(self._partition, self._query_id, number))
        self._replaces = self._replaced(path)
        with writing(path):
            self._output = _Output(self._destination.create(path, hidden_name(self._owner)))
            self._writer = self.format.open(self._output)
        self._size, self._rows = self._writer.overhead, 0
        return self._writer

    def _close(self) -> None:
        if (output := self._output) is None or self._writer is None:
            return
        with writing(self._path):
            self._writer.close()
            output.file.finish()
        file = HiddenFile(
            path=self._path,
            hidden=output.file.path,
            size=output.bytes,
            replaces=self._replaces,
            ends_series=False,
        )
        self.written.append((file, self._rows))
        self._output = self._writer = None
