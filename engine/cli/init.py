"""`headrace init`: write a starter config."""

from argparse import Namespace
from importlib.resources import files

from engine.cli.client.terminal import command_line, say
from engine.model.errors import HeadraceError


def run(args: Namespace) -> int:
    config = args.dir / "config.toml"
    args.dir.mkdir(parents=True, exist_ok=True)
    try:
        with config.open("xb") as file:
            file.write((files("engine.cli") / "starter.toml").read_bytes())
    except FileExistsError:
        raise HeadraceError(
            f"{config} exists already, and was left as it is. Name another folder, or remove it."
        ) from None
    say(f"Wrote {config}. It works as it is, on a local file; set `url` to use your own database.")
    for command, purpose in (
        ("check", "try the connection"),
        ("serve", "start the service"),
        ("sql", "in another terminal: create tasks"),
        ("console", "or get a link to the web console"),
    ):
        say(f"  {command_line(command, config)}{' ' * (7 - len(command))}  # {purpose}")
    return 0
