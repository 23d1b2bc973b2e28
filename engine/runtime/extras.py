"""The command that adds an optional extra to this installation.

Headrace is on no package index, so its bare name could fetch a stranger's package. The command
names the place that this installation came from, as the installer recorded it (PEP 610).
"""

import json
import shlex
import sys
from importlib.metadata import distributions
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit


def install_command(extra: str) -> str:
    record = next(iter(distributions(name="headrace")), None)
    origin = json.loads((record and record.read_text("direct_url.json")) or "{}")
    installer = (record and record.read_text("INSTALLER")) or ""
    if installer.strip() == "uv":  # its environments have no pip
        command = ["uv", "pip", "install", "--python", sys.executable]
    else:
        command = [sys.executable, "-m", "pip", "install"]
    if requirement := _requirement(origin, extra):
        return shlex.join([*command, *requirement])
    return f"in a checkout of Headrace, run {shlex.join([*command, f'.[{extra}]'])}"


def _requirement(origin: dict[str, Any], extra: str) -> list[str]:
    """Return nothing if the origin is unknown or gone, or if its URL may hold a secret."""
    url = origin.get("url", "")
    parts = urlsplit(url)
    if not url or parts.query or parts.password:
        return []
    inner = origin.get("subdirectory", "")
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif parts.scheme == "file":
        path = Path(unquote(parts.path), inner)
        editable = ["-e"] if origin.get("dir_info", {}).get("editable") else []
        return [*editable, f"{path}[{extra}]"] if path.exists() else []
    return [f"headrace[{extra}] @ {url}" + (f"#subdirectory={inner}" if inner else "")]
