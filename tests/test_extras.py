"""The command that installs an extra names the origin of this installation, never an index."""

import json
import shlex
import sys

import pytest

from engine.runtime.extras import install_command

PIP = f"{shlex.quote(sys.executable)} -m pip install"
ANYWHERE = f"in a checkout of Headrace, run {PIP} '.[s3]'"
GIT = {"vcs": "git", "commit_id": "0123abc", "requested_revision": "main"}


@pytest.fixture
def installed(tmp_path, monkeypatch):
    def install(origin, installer="pip"):
        (record := tmp_path / "headrace-9.dist-info").mkdir()
        (record / "METADATA").write_text("Name: headrace\nVersion: 9\n")
        (record / "INSTALLER").write_text(f"{installer}\n")
        if origin:
            (record / "direct_url.json").write_text(json.dumps(origin))
        monkeypatch.syspath_prepend(tmp_path)
        return install_command("s3")

    return install


@pytest.mark.parametrize(("details", "flag"), [({}, ""), ({"editable": True}, "-e ")])
def test_a_checkout_is_named_by_its_path(installed, tmp_path, details, flag):
    (checkout := tmp_path / "my code").mkdir()
    origin = {"url": checkout.as_uri(), "dir_info": details}
    assert installed(origin) == f"{PIP} {flag}'{checkout}[s3]'"


@pytest.mark.parametrize(
    ("origin", "command"),
    [
        (
            {"url": "ssh://git@git.example/h.git", "vcs_info": GIT},
            f"{PIP} 'headrace[s3] @ git+ssh://git@git.example/h.git@0123abc'",
        ),
        (
            {"url": "https://git.example/all", "vcs_info": GIT, "subdirectory": "h"},
            f"{PIP} 'headrace[s3] @ git+https://git.example/all@0123abc#subdirectory=h'",
        ),
        (
            {"url": "https://files.example/h.zip", "archive_info": {}},
            f"{PIP} 'headrace[s3] @ https://files.example/h.zip'",
        ),
        ({"url": "https://files.example/h.zip?token=secret", "archive_info": {}}, ANYWHERE),
        ({"url": "file:///no/longer/there", "dir_info": {}}, ANYWHERE),
        (None, ANYWHERE),
    ],
)
def test_other_origins(installed, origin, command):
    assert installed(origin) == command


def test_uv_is_used_where_it_installed(installed, tmp_path):
    command = installed({"url": tmp_path.as_uri(), "dir_info": {}}, "uv")
    assert shlex.split(command)[:5] == ["uv", "pip", "install", "--python", sys.executable]
