"""Stages and file formats.

Options are held as checked mappings with lower-case keys, and only those that were given: what a
format leaves out is worked out from each file.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engine.model.names import Name
from engine.model.objects import ObjectKind
from engine.model.time import SECOND


@dataclass(frozen=True, slots=True)
class FileFormatDef:
    name: Name
    options: dict[str, Any] = field(default_factory=dict)
    comment: str | None = None


@dataclass(frozen=True, slots=True)
class StageDef:
    """A place for files. `file_format` may name a stored format under `format_name`."""

    name: Name
    #: As it was written: a folder's path, or s3://bucket/prefix with no reference filled in.
    url: str
    file_format: dict[str, Any] = field(default_factory=dict)
    copy_options: dict[str, Any] = field(default_factory=dict)
    comment: str | None = None
    #: For a bucket, the time between the listings that its streams go by.
    list_every: int = 30 * SECOND

    @property
    def is_bucket(self) -> bool:
        return self.url.startswith("s3://")

    def folder(self, base: Path) -> Path:
        """Where the files are, given the folder at which relative paths start."""
        return locate(base, self.url.removeprefix("file://"))


@dataclass(frozen=True, slots=True)
class BucketDef:
    """How to reach a stage on S3. It is read from the config when needed, and never stored."""

    stage: Name
    #: s3://bucket/prefix/, with its final slash.
    url: str
    #: Where requests go. If it is `virtual_hosted`, this begins with the bucket.
    endpoint: str = field(default="", repr=False)
    region: str = "us-east-1"
    access_key_id: str = field(default="", repr=False)
    secret_access_key: str = field(default="", repr=False)
    session_token: str = field(default="", repr=False)
    cloud_credentials: bool = False
    virtual_hosted: bool = False
    #: Further authorities to trust, as PEM.
    certificates: str = field(default="", repr=False)
    timeout: int = 30 * SECOND

    @property
    def bucket(self) -> str:
        return self.url.split("/")[2]


def locate(base: Path, written: str | Path) -> Path:
    """A path starts at `base` or, with ~, at a home. A ~ that names no user is part of a name."""
    return base / os.path.expanduser(written)  # noqa: PTH111 (pathlib's would raise)


FILE_FORMAT: ObjectKind[FileFormatDef] = ObjectKind("file format", FileFormatDef)
STAGE: ObjectKind[StageDef] = ObjectKind("stage", StageDef)
