"""Keep nodes whose configs declare different objects from overwriting each other in turns."""

import hashlib
import json
from collections.abc import Mapping

from engine.config.config import Config
from engine.model.errors import HeadraceError
from engine.store.base import Write
from engine.store.nodes import Node
from engine.store.queries import objects
from engine.store.store import Store


def declarations(config: Config) -> dict[str, str]:
    """Digest, as it was written, each thing on which the nodes must agree. None is a secret."""
    service = config.service
    written: dict[str, object] = {
        f'{kind} "{key}"': [each.table.data, getattr(each.definition, "body", None)]
        for (kind, key), each in config.objects.items()
    }
    written |= {f'warehouse "{key}"': w.max_concurrency for key, w in config.warehouses.items()}
    written |= {f'sink "{key}"': None for key in config.sinks}
    written |= {
        "service.timezone": service.timezone.key,
        "service.dialect": service.compatibility.name,
        "service.project": service.project,
        "service.default_warehouse": service.default_warehouse,
    }
    return {name: digest(value) for name, value in written.items()}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]


async def in_force(store: Store) -> Mapping[str, str]:
    return dict(json.loads(await objects.meta(store, "declared") or "{}"))


async def agree(store: Store, node: Node, old: Config | None, new: Config) -> Write:
    """Return the write that puts a config in force, or refuse it.

    While other nodes run, only the reload of an edited file may change what is declared.
    """
    theirs, ours = await in_force(store), declarations(new)
    peers = [name for name in node.members if name != node.id]
    if peers and theirs and theirs != ours and (old is None or declarations(old) == ours):
        differing = sorted(k for k in theirs.keys() | ours.keys() if theirs.get(k) != ours.get(k))
        more = f" and {len(differing) - 5} more" if differing[5:] else ""
        raise HeadraceError(
            f"{new.path} differs from the config in force on node(s) {', '.join(peers)}, in "
            f"{', '.join(differing[:5])}{more}. Give this node their file or, to change it for "
            "all, edit it on a running node and reload that."
        )
    return objects.set_meta("declared", json.dumps(ours, sort_keys=True))
