"""Inject faults into one node and into three, then show that the checker needs receipts."""

import argparse
import asyncio
import sys
import time
from collections.abc import Sequence

from chaos.checks import tells_of_a_repeat
from chaos.faults import FAULTS, LOST_ANSWER, Fault
from chaos.rig import Shape
from chaos.trial import Trial, report, running

SHAPES = {
    "one": Shape(1, ["postgresql", "sqlite"], has_shop=True),
    "three": Shape(3, ["postgresql", "mysql"], has_shop=True),
    "control": Shape(1, ["postgresql"], receipts=False),
}


async def attempt(shape: Shape, faults: Sequence[Fault], count: int, seed: int) -> Trial:
    print(f"{shape}, seed {seed}", flush=True)
    began = time.monotonic()
    async with running(shape, seed) as trial:
        await trial.inject(faults, lambda: trial.injected.total() < count)
    report(trial)
    print(f"  It took {time.monotonic() - began:.0f} s.", flush=True)
    return trial


async def passes(name: str, count: int, seed: int) -> bool:
    if name != "control":
        return (await attempt(SHAPES[name], FAULTS, count, seed)).passed
    trial = await attempt(SHAPES[name], [LOST_ANSWER], 8, seed)
    noticed = tells_of_a_repeat(trial.verdict["every task committed once"])
    print("  The checker", "noticed, as it must." if noticed else "DID NOT NOTICE a repeat.")
    return noticed


def main() -> int:
    parser = argparse.ArgumentParser("python -m chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=300, help="for each trial (default: 300)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=SHAPES, action="append")
    args = parser.parse_args()
    results = [asyncio.run(passes(name, args.faults, args.seed)) for name in args.only or SHAPES]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
