"""The options of COPY INTO a stage, and the format that a file's suffix stands for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from engine.language.options.copy import check_marks, file_format
from engine.language.syntax.options import Check, boolean, whole_number
from engine.model.errors import HeadraceError

_DEFAULT_FILE_SIZE = 16 << 20
_SUFFIX = re.compile(r"[^/]\.(?:(csv|tsv|json|jsonl|ndjson)(\.gz)?|(xlsx|parquet))\Z", re.I)
_CODECS = {"XLSX": ("NONE",), "PARQUET": ("SNAPPY", "GZIP", "NONE")}
_TEXT_CODECS = ("GZIP", "BZ2", "XZ", "NONE")
_CODEC_SUFFIXES = {"GZIP": ".gz", "BZ2": ".bz2", "XZ": ".xz"}
_BAD_SHEET = re.compile(r"[\x00-\x1f\\/?*:\[\]]|^'|'$")

EXPORT_OPTIONS: dict[str, Check] = {
    "file_format": file_format,
    "header": boolean,
    "single": boolean,
    "max_file_size": whole_number(1, 10**17),
    "overwrite": boolean,
    "escape_formulas": boolean,
    "include_query_id": boolean,
    "detailed_output": boolean,  # the result always has a row for each file
}


@dataclass(frozen=True, slots=True)
class FormatOptions:
    """How rows are written, wherever the bytes then go."""

    #: CSV, TSV, JSON, XLSX or PARQUET.
    type: str = "CSV"
    compression: str = "NONE"
    header: bool = True
    escape_formulas: bool = True
    #: JSON is one array, and not an object on each line.
    is_array: bool = False
    #: A result whose only column is JSON is written as those documents.
    unwraps_json: bool = False
    encoding: str = "utf-8"
    field_delimiter: str = ","
    record_delimiter: str = "\n"
    field_optionally_enclosed_by: str = '"'
    escape: str = ""
    escape_unenclosed_field: str = ""
    null_if: Sequence[str] = ()
    decimal_separator: str = "."
    date_format: str = "AUTO"
    time_format: str = "AUTO"
    timestamp_format: str = "AUTO"
    binary_format: str = ""
    strip_null_values: bool = False
    sheet: str = "Sheet1"

    @classmethod
    def of(cls, checked: Mapping[str, Any]) -> Self:
        given = {each.name: checked[each.name] for each in fields(cls) if each.name in checked}
        if given["type"] == "TSV":
            given.setdefault("field_delimiter", "\t")
        options = cls(**given)
        options._check()
        return options

    @classmethod
    def for_name(cls, name: str) -> Self | None:
        """Give the format that a file's suffix stands for, if it is a known one."""
        if not (match := _SUFFIX.search(name)):
            return None
        word = (match[1] or match[3]).upper()
        compression = "GZIP" if match[2] else "SNAPPY" if word == "PARQUET" else "NONE"
        kind = "JSON" if "JSON" in word else word
        return cls.of({"type": kind, "compression": compression, "is_array": word == "JSON"})

    @property
    def is_text(self) -> bool:
        return self.type not in _CODECS

    @property
    def suffix(self) -> str:
        if self.type == "PARQUET" and self.compression == "SNAPPY":
            return ".snappy.parquet"
        packed = _CODEC_SUFFIXES.get(self.compression, "") if self.is_text else ""
        return f".{self.type.lower()}{packed}"

    def _check(self) -> None:
        if self.compression not in (known := _CODECS.get(self.type, _TEXT_CODECS)):
            raise HeadraceError(
                f"COMPRESSION for {self.type} is one of {', '.join(known)}.", near=["COMPRESSION"]
            )
        if self.type == "XLSX" and not (
            isinstance(self.sheet, str)
            and 0 < len(self.sheet) <= 31
            and not _BAD_SHEET.search(self.sheet)
        ):
            raise HeadraceError(
                r"SHEET is a name of 1 to 31 characters, without \ / ? * : [ or ].", near=["SHEET"]
            )
        if self.type in ("CSV", "TSV"):
            if not self.record_delimiter:
                raise HeadraceError(
                    "an export needs a RECORD_DELIMITER.", near=["RECORD_DELIMITER"]
                )
            check_marks({each.name: getattr(self, each.name) for each in fields(self)})


@dataclass(frozen=True, slots=True)
class ExportOptions:
    """All the options of one export, and the names that they give its files."""

    format: FormatOptions
    #: Empty, or with a final slash.
    folder: str
    stem: str
    suffix: str
    #: There is one file, or one for each partition, and its name has no number.
    single: bool
    max_file_size: int | None
    overwrite: bool
    include_query_id: bool

    @classmethod
    def of(
        cls, path: str, given: Mapping[str, Any], inherited: Mapping[str, Any], partitioned: bool
    ) -> Self:
        """`inherited` is the stage's format. Any FORMAT_NAME must have been looked up."""
        folder, slash, name = path.rpartition("/")
        folder, size = folder + slash, given.get("max_file_size")
        chosen = {k: v for k, v in given.get("file_format", inherited).items() if v != "AUTO"}
        flags = {key: given[key] for key in ("header", "escape_formulas") if key in given}
        if implied := FormatOptions.for_name(name):
            if given.get("single") is False:
                raise HeadraceError(
                    f'"{name}" is one file. For several, end the path in a slash.', near=["SINGLE"]
                )
            own = _for_suffix(implied, chosen, name, is_stages="file_format" not in given)
            written, single = FormatOptions.of(own | flags), True
            stem, suffix = _split(name)
        else:
            single, kind = given.get("single", False), chosen.get("type", "CSV")
            if partitioned and name and not single:
                folder, name = f"{path}/", ""
            is_whole_name = single and name
            compression = _CODECS.get(kind, _TEXT_CODECS)[0]
            if is_whole_name and kind not in _CODECS:
                ends = (codec for codec, end in _CODEC_SUFFIXES.items() if name.endswith(end))
                compression = next(ends, "NONE")
            defaults = {"type": kind, "compression": compression, "header": kind == "XLSX"}
            written = replace(FormatOptions.of(defaults | chosen | flags), unwraps_json=True)
            extension = chosen.get("file_extension")
            suffix = f".{extension.removeprefix('.')}" if extension else written.suffix
            stem, suffix = _split(name) if is_whole_name else (name or "data", suffix)
            size = size or (None if single else _DEFAULT_FILE_SIZE)
        overwrite, has_id = given.get("overwrite", False), given.get("include_query_id", False)
        return cls(written, folder, stem, suffix, single, size, overwrite, has_id)

    def path(self, partition: str, query_id: str, number: int) -> str:
        """`partition` is empty, or has a final slash. The numbering is Snowflake's."""
        marks = f"_{query_id}" * self.include_query_id + f"_0_0_{number}" * (not self.single)
        return f"{self.folder}{partition}{self.stem}{marks}{self.suffix}"


def _split(name: str) -> tuple[str, str]:
    suffix = found[0] if (found := re.search(r"\.\w+(\.gz)?\Z", name, re.I)) else ""
    return name.removesuffix(suffix), suffix


def _for_suffix(
    implied: FormatOptions, chosen: Mapping[str, Any], name: str, *, is_stages: bool
) -> dict[str, Any]:
    """A stage's format gives way to the suffix. A statement's must agree with it."""
    fixed = {"type": implied.type, "is_array": implied.is_array}
    if implied.type != "PARQUET":
        fixed["compression"] = implied.compression
    if is_stages and chosen.get("type", "CSV") != implied.type:
        chosen = {}
    for key in () if is_stages else ("type", "compression"):
        both = {chosen.get(key), fixed.get(key)}
        if None not in both and len(both) > 1 and both != {"CSV", "TSV"}:
            raise HeadraceError(
                f'{key.upper()} = {chosen[key]} contradicts the suffix of "{name}". '
                "Leave it out, or change the name.",
                near=[key],
            )
    return {"compression": implied.compression, **chosen, **fixed}
