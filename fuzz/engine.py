"""Runs a target under atheris. An input is four bytes of settings, then a body that is usually JSON."""

import json
import sys
from pathlib import Path
from random import Random

import atheris

from fuzz.mutation import mutate, places


def run(check, seeds):
    """`check(settings, body)` raises for a finding. `seeds` are (first byte, document) pairs."""
    donors = [place for _, document in seeds for place in places(document)]

    def mutator(data, most, seed):
        random = Random(seed)
        settings, body = bytearray(data[:4].ljust(4)), data[4:]
        if random.random() < 0.3:
            settings[random.randrange(1, 4)] = random.randrange(256)
        try:
            document = json.loads(body) if random.random() < 0.9 else None
        except (ValueError, RecursionError):
            document = None
        if document is None:
            return bytes(settings) + atheris.Mutate(body, most - 4)
        mutate(document, donors, random)
        return (bytes(settings) + json.dumps(document).encode())[:most]

    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for number, (first, document) in enumerate(seeds):
        for variant in range(12):
            settings = bytes([first, variant, *Random(f"{number} {variant}").randbytes(2)])
            (folder / f"seed-{number}-{variant}").write_bytes(settings + json.dumps(document).encode())
    options = ["-max_len=16384", "-timeout=20", "-print_final_stats=1", f"-artifact_prefix={folder}-"]
    atheris.Setup(
        [sys.argv[0], *options, *sys.argv[1:]],
        lambda data: check(data[:4].ljust(4), data[4:]),
        custom_mutator=mutator,
    )
    atheris.Fuzz()
