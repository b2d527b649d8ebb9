"""Where publishers listen, and who may connect: this machine and this user only, unless there are CURVE keys."""

import ipaddress
import os
import re
import socket
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import zmq

from streamminer.errors import StreamMinerError, UsageError
from streamminer.files import private_folder

ENDPOINT_VARIABLE = "STREAMMINER_ENDPOINT"
MAX_IPC_PATH_BYTES = 107
KEYS_VARIABLE = "STREAMMINER_KEYS"
_HEADING = b"streamminer keys 1\n"
_KEY = rb"[0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#-]{40}"


def resolve_endpoint(endpoint: str | None, encrypted: bool) -> str:
    """The endpoint to bind or connect to: the one given, else the environment's, else the default."""
    endpoint = endpoint or os.environ.get(ENDPOINT_VARIABLE) or f"ipc://{private_folder()}/events"
    if path := ipc_path(endpoint):
        if path.startswith("@"):
            raise UsageError(f"{endpoint}: an abstract socket is open to every user: give a path")
        if len(os.fsencode(path)) > MAX_IPC_PATH_BYTES:
            raise UsageError(f"{endpoint}: the path is longer than {MAX_IPC_PATH_BYTES} bytes: choose a shorter one")
        return endpoint
    parts = re.fullmatch(r"tcp://([\w.*-]+|\[[\w:.%]+\]):(\d{1,5})", endpoint, re.ASCII)
    if not parts or not 0 < int(parts[2]) < 65536:
        raise UsageError(f"{endpoint}: not an endpoint: write ipc://PATH or tcp://HOST:PORT")
    host = "127.0.0.1" if parts[1] == "localhost" else parts[1]
    if not encrypted and not _is_loopback(host):
        raise UsageError(
            f"{endpoint}: reaches beyond this machine, so it needs CURVE keys: see streamminer keys --help"
        )
    return f"tcp://{host}:{parts[2]}"


def ipc_path(endpoint: str) -> str:
    """The path of an ipc endpoint; empty for any other."""
    return endpoint.removeprefix("ipc://") if endpoint.startswith("ipc://") else ""


def to_connect(endpoint: str) -> str:
    """Where to connect to a publisher on this machine that binds `endpoint`."""
    return re.sub(r"^tcp://(\*|0\.0\.0\.0):", "tcp://127.0.0.1:", endpoint)


def is_listening(endpoint: str) -> bool:
    """Whether some program accepts connections at a resolved endpoint."""
    host, _, port = to_connect(endpoint).removeprefix("tcp://").rpartition(":")
    try:
        if path := ipc_path(endpoint):
            with socket.socket(socket.AF_UNIX) as probe:
                probe.setblocking(False)
                probe.connect(path)
        else:
            socket.create_connection((host.strip("[]"), int(port)), timeout=1).close()
    except (ConnectionRefusedError, FileNotFoundError, socket.gaierror, TimeoutError):
        return False
    except BlockingIOError:  # alive, with a full backlog
        pass
    return True


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def listen_privately(path: str) -> int:
    """The descriptor of a listening socket that only this user can reach.

    ZeroMQ's own bind would delete whatever is at `path`; here only a socket left by a dead process is replaced.
    """
    if os.path.lexists(path):
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise StreamMinerError(f"ipc://{path}: a file is there: choose another endpoint")
        if is_listening(f"ipc://{path}"):
            raise StreamMinerError(f"ipc://{path}: another program is listening there: choose another endpoint")
        Path(path).unlink()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        Path(path).chmod(0o600)  # before listen, so nobody slips in
        listener.listen()
        return listener.detach()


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
