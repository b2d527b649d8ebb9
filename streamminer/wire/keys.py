"""CURVE keys: one file for the simulator's machine and one for the miner's."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import zmq

from streamminer.errors import StreamMinerError

KEYS_VARIABLE = "STREAMMINER_KEYS"
_HEADING = b"streamminer keys 1\n"
_KEY = rb"[0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#-]{40}"


@dataclass(frozen=True)
class Keys:
    """One side's secret key, and the public keys of the peers it accepts, as Z85 text."""

    secret: bytes = field(repr=False)
    peers: tuple[bytes, ...]


def make_keys(folder: str | Path) -> list[Path]:
    """Write a matching `publisher.key` and `miner.key` that only this user can read. Existing keys are kept."""
    paths = [Path(folder) / f"{role}.key" for role in ("publisher", "miner")]
    if any(path.exists() for path in paths):
        raise StreamMinerError(f"{folder}: already holds keys: choose another folder")
    Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
    pairs = [zmq.curve_keypair(), zmq.curve_keypair()]
    for path, (_, secret), (peer, _) in zip(paths, pairs, reversed(pairs), strict=True):
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(b"%ssecret %s\npeer %s\n" % (_HEADING, secret, peer))
    return paths


def load_keys(folder: str | Path | None, role: Literal["publisher", "miner"]) -> Keys | None:
    """The keys in `folder`, else in the folder that the environment names, else None."""
    folder = folder or os.environ.get(KEYS_VARIABLE)
    if not folder:
        return None
    path = Path(folder) / f"{role}.key"
    with path.open("rb") as file:
        text = file.read(1 << 16).replace(b"\r\n", b"\n")
    found = re.fullmatch(rb"%ssecret (%s)((?:\s+peer %s)+)\s*" % (_HEADING, _KEY, _KEY), text)
    if not found:
        raise StreamMinerError(f"{path}: not a key file: make one with streamminer keys")
    return Keys(found[1], tuple(found[2].split()[1::2]))
