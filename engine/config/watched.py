"""An event's path that names a declared stage: `@stage/prefix`, or an s3:// URL within one."""

from engine.config.buckets import read_url
from engine.config.config import Config
from engine.language.syntax.cursor import parse_name
from engine.model.errors import HeadraceError, did_you_mean
from engine.model.stages import STAGE, StageDef


def names_a_stage(path: str) -> bool:
    return path.startswith("@") or "://" in path


def stage_at(config: Config, path: str) -> tuple[StageDef, str]:
    """Return the stage, and the rest of the path with no slash at either end."""
    stage, rest = _named(config, path[1:]) if path.startswith("@") else _holding(config, path)
    parts = [part for part in rest.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise HeadraceError(f'"{path}" would leave the stage. Write it without "..".', near=[path])
    if "*" in rest:
        raise HeadraceError(f'"{path}" holds a "*". Choose files with PATTERN.', near=[path])
    return stage, "/".join(parts)


def _named(config: Config, path: str) -> tuple[StageDef, str]:
    word, _, rest = path.partition("/")
    name = parse_name(word, config.service.project)
    if declared := config.objects.get((STAGE.name, name.key)):
        return declared.definition, rest
    hint = did_you_mean(word, (str(stage.name) for stage in config.declared(STAGE)))
    raise HeadraceError(
        f'the config declares no stage "{word}".'
        + (hint or " For a stage that a statement made, give its folder's path."),
        near=[f"@{path}"],
    )


def _holding(config: Config, url: str) -> tuple[StageDef, str]:
    """Of several stages that hold the URL, the one with the longest prefix is taken."""
    found = [
        (each.definition, f"{url}/".removeprefix(root))
        for each in config.objects.values()
        if each.kind is STAGE
        and each.definition.is_bucket
        and f"{url}/".startswith(root := read_url(each.table))
    ]
    if not found:  # the URL is not repeated: someone may have put keys in it
        raise HeadraceError(
            "this URL is within no stage of the config. Declare one, with "
            'url = "s3://bucket/prefix" and its keys, and the event can watch it.'
        )
    return min(found, key=lambda each: len(each[1]))
