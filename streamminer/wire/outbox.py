"""The publisher's socket, and its ring of batches that the miner has not yet acknowledged."""

import sys
import time
from collections import deque
from pathlib import Path

import zmq
from zmq.utils import z85

from streamminer.errors import StreamMinerError
from streamminer.wire import frames
from streamminer.wire.endpoints import ipc_path, listen_privately
from streamminer.wire.keys import Keys

_LINGER_MILLISECONDS = 250


def keep_alive(socket: zmq.Socket) -> None:
    """Let TCP find a vanished machine in about a minute. ZeroMQ's heartbeats would also drop a paused process."""
    socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 30
    socket.tcp_keepalive_intvl, socket.tcp_keepalive_cnt = 10, 3


class Outbox:
    """Serves one miner without loss, and any viewers as far as they keep up. One thread may use it at a time.

    Attributes:
        miner: the topic of the attached miner; empty when there is none.
        done: the miner has confirmed the end mark.
    """

    def __init__(self, endpoint: str, run_id: str, keys: Keys | None) -> None:
        self.miner = b""
        self.done = False
        self._endpoint, self._run_id = endpoint, run_id
        self._greeting = self._end = b""
        self._greeted = self._viewers = False
        self._ring: deque[tuple[int, bytes]] = deque()
        self._waited_seconds = 0.0
        self._said = ""
        self._context = zmq.Context()
        self._poller = zmq.Poller()
        try:
            self._bind(keys)
        except (zmq.ZMQError, OSError) as error:
            self._context.destroy(0)
            raise StreamMinerError(f"{endpoint}: cannot listen there: {error.strerror}") from error
        except StreamMinerError:
            self._context.destroy(0)
            raise

    def _bind(self, keys: Keys | None) -> None:
        self._socket = socket = self._context.socket(zmq.XPUB)
        socket.xpub_verbose, socket.sndhwm, socket.maxmsgsize = 1, frames.HIGH_WATER_MESSAGES, 4096
        socket.ipv6 = "[" in self._endpoint
        keep_alive(socket)
        self._poller.register(socket, zmq.POLLIN)
        if keys:
            self._peers = keys.peers
            self._authenticator = self._context.socket(zmq.REP)
            self._authenticator.bind("inproc://zeromq.zap.01")
            self._poller.register(self._authenticator, zmq.POLLIN)
            socket.curve_server, socket.curve_secretkey = True, keys.secret
        path = ipc_path(self._endpoint)
        self._path = Path(path).absolute() if path else None
        if path:
            socket.use_fd = listen_privately(path)
        socket.bind(self._endpoint)

    @property
    def full(self) -> bool:
        return len(self._ring) >= frames.RING_BATCHES

    def greet(self, greeting: bytes) -> None:
        """Replace the greeting. It reaches the miner before the next batch or end mark does."""
        self._greeting, self._greeted = greeting, False
        self._to_viewers(greeting)

    def send(self, end_position: int, frame: bytes, last: bool = False) -> None:
        """Send a batch. With a full ring the miner loses this one, or the oldest while no miner is attached."""
        self._to_viewers(frame)
        if self.full and not last:
            if self.miner:
                return
            self._ring.popleft()
        self._ring.append((end_position, frame))
        self._to_miner(frame)

    def end(self, frame: bytes) -> None:
        self._end = frame
        self._to_viewers(frame)
        self._to_miner(frame)

    def serve(self, milliseconds: int = 0) -> None:
        """Answer whatever subscribers have sent, waiting this long for the first message."""
        for _ in range(256):  # a chatty peer must not hold up the simulator
            ready = self._poller.poll(milliseconds)
            if not ready:
                return
            milliseconds = 0
            for socket, _ in ready:
                if socket is self._socket:
                    self._hear(socket.recv())
                else:
                    self._authenticate()

    def wait(self) -> None:
        """Serve for a moment on the simulator's time, and say so once that adds up to a second."""
        start = time.monotonic()
        self.serve(50)
        self._waited_seconds += time.monotonic() - start
        reason = "the miner to catch up" if self.miner else f"a miner: streamminer watch --endpoint {self._endpoint}"
        if self._waited_seconds >= 1 and reason != self._said:
            print(f"streamminer: the simulator is waiting for {reason}", file=sys.stderr, flush=True)
            self._said = reason

    def close(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)
        self._context.destroy(_LINGER_MILLISECONDS)

    def _hear(self, message: bytes) -> None:
        mark, topic = message[:1], message[1:]
        if mark in (b"\0", b"\1") and topic == frames.VIEWER_TOPIC:
            self._viewers = mark == b"\1"
            for frame in filter(None, (self._greeting, self._end)):
                self._to_viewers(frame)
        elif mark == b"\1" and topic.startswith(frames.MINER_TOPIC) and len(topic) == len(frames.MINER_TOPIC) + 16:
            self._attach(topic)
        elif mark == b"\0" and self.miner and topic == self.miner:
            self.miner, self._waited_seconds = b"", 0.0
        elif mark in (frames.HAVE, frames.DONE) and self.miner:
            position = int.from_bytes(message[1:9], "little")
            if message == frames.acknowledgement(mark, position, self.miner, self._run_id):
                while self._ring and self._ring[0][0] <= position:
                    self._ring.popleft()
                self.done |= mark == frames.DONE and bool(self._end) and not self._ring

    def _attach(self, topic: bytes) -> None:
        if self.miner not in (b"", topic):
            self._socket.send_multipart([topic, frames.encode("busy", self._run_id)])
            return
        self.miner, self._greeted, self._waited_seconds = topic, True, 0.0
        for frame in filter(None, (self._greeting, *(frame for _, frame in self._ring), self._end)):
            self._to_miner(frame)

    def _to_miner(self, frame: bytes) -> None:
        if self.miner:
            if not self._greeted:
                self._socket.send_multipart([self.miner, self._greeting])
                self._greeted = True
            self._socket.send_multipart([self.miner, frame])

    def _to_viewers(self, frame: bytes) -> None:
        if self._viewers:
            self._socket.send_multipart([frames.VIEWER_TOPIC, frame])

    def _authenticate(self) -> None:
        """Answer one request of the ZeroMQ Authentication Protocol. Without this, CURVE takes any client."""
        version, request, *_, key = self._authenticator.recv_multipart()
        known = len(key) == 32 and z85.encode(key) in self._peers
        self._authenticator.send_multipart([version, request, b"200" if known else b"400", b"", b"", b""])
