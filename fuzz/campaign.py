"""Fuzz one target in this process, which libFuzzer ends: `python -m fuzz.campaign NAME FOLDER ..`.

Faults are kept and the run goes on. A hang, or too much memory, ends it.
"""

import random
import sys
import zlib
from importlib import import_module
from pathlib import Path

import atheris

from fuzz.mutations import reworded, stretched, vocabulary

with atheris.instrument_imports(include=["engine", "sinks", "triggers", "watchers"]):
    from fuzz.targets import TARGETS, fault_in

    # The engine imports these only when it meets such a file, which would be too late.
    import_module("engine.loading.formats.parquet")
    import_module("engine.loading.formats.xlsx")

_STRETCH_ONE_IN = 60


def main(name: str, folder: Path, flags: list[str]) -> None:
    target = TARGETS[name]
    corpus, faults, scratch = (folder / part for part in ("corpus", "faults", "scratch"))
    for each in (corpus, faults, scratch):
        each.mkdir(parents=True, exist_ok=True)
    samples = list(target.samples())
    for number, sample in enumerate(samples):
        (corpus / f"sample-{number}").write_bytes(sample)
    known = vocabulary(samples)

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        choose = random.Random(seed)
        if choose.random() < 0.7:
            return reworded(data, known, choose)[:most]
        return bytes(atheris.Mutate(data, most))

    def attempt(data: bytes) -> None:
        if zlib.crc32(data) % _STRETCH_ONE_IN == 1:
            data = stretched(data, random.Random(data))
        (folder / "latest").write_bytes(data)
        if fault := fault_in(target, data, scratch):
            kept = faults / fault
            if not kept.exists() or len(data) < kept.stat().st_size:
                kept.write_bytes(data)

    arguments = [name, str(corpus), f"-artifact_prefix={folder}/", *flags]
    atheris.Setup(arguments, attempt, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).absolute(), sys.argv[3:])
