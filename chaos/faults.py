"""The faults. Each one mends what it broke, and says whether it found anything to hit."""

import asyncio
import resource
import signal
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from chaos.copies import TARGET
from chaos.nodes import Node
from chaos.rig import LEASE_SECONDS, SHOP, STATE, Database, Rig
from tests.support.postgres import Postgres
from tests.support.proxy import Link

#: How long a fault waits for a commit to aim at.
_AIM_SECONDS = 3


@dataclass(frozen=True, slots=True)
class Fault:
    name: str
    inject: Callable[[Rig, Random], Awaitable[bool]]
    weight: int = 1
    #: It ends a node's process, which the soak must not.
    ends_process: bool = False


def rounds(faults: Sequence[Fault], chance: Random) -> Iterator[list[Fault]]:
    """Deal one to three faults at a time, from a shuffled pack, so that every kind comes soon."""
    pack = chance.sample(faults, len(faults))
    while True:
        if len(pack) < 3:
            more = [fault for fault in faults for _ in range(fault.weight)]
            pack += chance.sample(more, len(more))
        yield [pack.pop(0) for _ in range(chance.randint(1, 3))]


async def _kill(rig: Rig, chance: Random) -> bool:
    chance.choice(rig.nodes).signal(signal.SIGKILL)
    return True


async def _terminate(rig: Rig, chance: Random) -> bool:
    chance.choice(rig.nodes).signal(signal.SIGTERM)
    return True


async def _freeze(rig: Rig, chance: Random) -> bool:
    await _frozen(chance.choice(rig.nodes), _outage(rig, chance))
    return True


async def _kill_in_commit(rig: Rig, chance: Random) -> bool:
    """The commit arrives, and the node never hears of it."""
    if caught := await _catch_commit(rig, chance.choice(rig.servers)):
        node, link = caught
        node.signal(signal.SIGKILL)
        link.mute()
    return bool(caught)


async def _freeze_in_commit(rig: Rig, chance: Random) -> bool:
    """The transaction stays open while the node is frozen, and its COMMIT comes late."""
    if caught := await _catch_commit(rig, chance.choice(rig.servers)):
        node, link = caught
        await _frozen(node, _outage(rig, chance))
        link.released.set()
    return bool(caught)


async def _power_cut(rig: Rig, chance: Random) -> bool:
    """A node dies inside a transaction, and no server learns that its connections are gone.

    It spares the operator's transaction. Only the server's keepalives would end that one, and the
    proxies answer them.
    """
    async with rig.operating:
        if caught := await _catch_commit(rig, chance.choice(rig.servers)):
            node, _ = caught
            for proxy in node.proxies.values():
                for link in proxy.links:
                    link.strand()
            node.signal(signal.SIGKILL)
    return bool(caught)


def _in_a_copy(*, is_between_commits: bool) -> Callable[[Rig, Random], Awaitable[bool]]:
    """Hit the target's commit, or the source's that follows it and drops the batch."""

    async def inject(rig: Rig, chance: Random) -> bool:
        if rig.shop is None:
            return False
        if is_between_commits:
            caught = await _catch_commit(rig, rig.shop, b"DELETE FROM `_headrace_stream_batches`")
        else:
            caught = await _catch_commit(rig, rig.warehouses[TARGET], b"INTO crossings")
        if caught:
            node, link = caught
            if chance.random() < 0.4:
                node.signal(signal.SIGKILL)
            chance.choice([Link.cut, Link.strand, Link.cut if is_between_commits else Link.mute])(
                link
            )
        return bool(caught)

    return inject


def _in_commit(blow: Callable[[Link], None]) -> Callable[[Rig, Random], Awaitable[bool]]:
    async def inject(rig: Rig, chance: Random) -> bool:
        if caught := await _catch_commit(rig, chance.choice(rig.servers)):
            blow(caught[1])
        return bool(caught)

    return inject


def _to_all(blow: Callable[[Link], None]) -> Callable[[Rig, Random], Awaitable[bool]]:
    async def inject(rig: Rig, chance: Random) -> bool:
        links = chance.choice(rig.nodes).proxies[chance.choice(rig.servers).name].links
        for link in links:
            blow(link)
        return bool(links)

    return inject


async def _stall(rig: Rig, chance: Random) -> bool:
    proxy = chance.choice(rig.nodes).proxies[chance.choice(rig.servers).name]
    proxy.flowing.clear()
    await asyncio.sleep(_outage(rig, chance))
    proxy.flowing.set()
    return True


async def _restart(rig: Rig, chance: Random) -> bool:
    """The server gets no time to shut down, so it comes back through crash recovery."""
    database = chance.choice(rig.servers)
    assert database.server
    async with database.stopping:
        await asyncio.to_thread(database.server.stop)
        await asyncio.sleep(chance.uniform(0, 1))
        await asyncio.to_thread(database.server.start)
    return True


async def _fill_disk(rig: Rig, chance: Random) -> bool:
    """Limit the size of files to 0 for whatever writes the state. No disk is really filled."""
    seconds, server = chance.uniform(1, 2), rig.state.server
    async with rig.state.stopping:
        if isinstance(server, Postgres):
            await asyncio.to_thread(server.fill_disk)
            await asyncio.sleep(seconds)
            with suppress(RuntimeError):  # it has given up by itself
                await asyncio.to_thread(server.stop)
            await asyncio.to_thread(server.start)
            return True
        pid, limit = rig.nodes[0].pid, resource.RLIMIT_FSIZE
        try:
            before = resource.prlimit(pid, limit, (0, resource.getrlimit(limit)[1]))
        except ProcessLookupError:
            return False
        await asyncio.sleep(seconds)
        if rig.nodes[0].pid == pid:
            with suppress(ProcessLookupError):
                resource.prlimit(pid, limit, before)
    return True


async def _fail_sinks(rig: Rig, chance: Random) -> bool:
    asked = len(rig.hook.requests)
    if chance.random() < 0.3:
        rig.hook.open.clear()
    else:
        rig.hook.outage = (chance.choice([429, 500, 503]), "not now")
    rig.mail.after_data = "451 try again later"
    await asyncio.sleep(chance.uniform(1, 2.5))
    rig.hook.outage, rig.mail.after_data = None, "250 queued"
    rig.hook.open.set()
    return len(rig.hook.requests) > asked


def _outage(rig: Rig, chance: Random) -> float:
    """Where nodes hold leases, half of all outages outlast one."""
    is_long = rig.state.server and chance.random() < 0.5
    return chance.uniform(0.2, 1.5) + (LEASE_SECONDS + 1 if is_long else 0)


async def _frozen(node: Node, seconds: float) -> None:
    node.signal(signal.SIGSTOP)
    await asyncio.sleep(seconds)
    node.signal(signal.SIGCONT)


async def _catch_commit(
    rig: Rig, database: Database, after: bytes | None = None
) -> tuple[Node, Link] | None:
    """Hold back the next COMMIT in the state, of a task in a warehouse, or of a shop's batch."""
    usual = {STATE: b"", SHOP: b"_stream_batches` VALUES"}
    after = after or usual.get(database.name, b"INTO ledger")
    traps = {node.proxies[database.name].catch_commit(after): node for node in rig.nodes}
    caught, others = await asyncio.wait(
        traps, timeout=_AIM_SECONDS, return_when=asyncio.FIRST_COMPLETED
    )
    for trap in others:
        trap.cancel()
    found = [(traps[trap], trap.result()) for trap in caught]
    for _, link in found[1:]:
        link.released.set()
    return found[0] if found else None


LOST_ANSWER = Fault("connection cut after COMMIT", _in_commit(Link.mute), 4)
FAULTS = (
    Fault("kill -9", _kill, 2, ends_process=True),
    Fault("kill -9 during COMMIT", _kill_in_commit, 2, ends_process=True),
    Fault("power cut", _power_cut, ends_process=True),
    Fault("SIGTERM", _terminate, ends_process=True),
    Fault("SIGSTOP", _freeze),
    Fault("SIGSTOP in a transaction", _freeze_in_commit),
    Fault("connection cut before COMMIT", _in_commit(Link.cut), 3),
    LOST_ANSWER,
    Fault("connection half open at COMMIT", _in_commit(Link.strand), 2),
    Fault("a copy's or an export's COMMIT", _in_a_copy(is_between_commits=False), 3, True),
    Fault("between a copy's two commits", _in_a_copy(is_between_commits=True), 3, True),
    Fault("all connections cut", _to_all(Link.cut), 3),
    Fault("all connections half open", _to_all(Link.strand)),
    Fault("network stalled", _stall),
    Fault("database crash and restart", _restart, 2),
    Fault("state disk full", _fill_disk, 2),
    Fault("sinks failing", _fail_sinks, 2),
)
