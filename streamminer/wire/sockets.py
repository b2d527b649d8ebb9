"""The ZeroMQ sockets at the two ends of a run."""

import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from streamminer.errors import StreamMinerError
from streamminer.wire import frames
from streamminer.wire.advice import LAYOUT, Advice
from streamminer.wire.endpoints import Keys, ipc_path, listen_privately, load_keys, resolve_endpoint, to_connect
from streamminer.wire.fields import MalformedError

_LINGER_MILLISECONDS, _RECONNECT_MILLISECONDS = 250, 25
_MOST_FAILED_HANDSHAKES = 20


def _keep_alive(socket: zmq.Socket) -> None:
    """Let TCP find a vanished machine in about a minute. ZeroMQ's heartbeats would also drop a paused process."""
    socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 30
    socket.tcp_keepalive_intvl, socket.tcp_keepalive_cnt = 10, 3


class PublisherSocket:
    """Serves one miner without loss, and any viewers as far as they keep up. One thread may use it at a time.

    Attributes:
        miner: the topic of the attached miner; empty when there is none.
        done: the miner has confirmed the end mark.
        advises: whether this miner answers questions; None until it has met one.
    """

    def __init__(self, endpoint: str, run_id: str, keys: Keys | None) -> None:
        self.miner = b""
        self.done = False
        self.advises: bool | None = None
        self._question, self._last_miner = -1, b""
        self._advice: Advice | None = None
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
        _keep_alive(socket)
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

    def ask(self, position: int, awaited: Callable[[], bool]) -> Advice | None:
        """The answer to the question that was sent last before `position`, if it comes while it is `awaited`."""
        self._question, self._advice, self._waited_seconds = position, None, 0.0
        while self._advice is None and awaited():
            self.wait()
        return self._advice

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
        elif mark in (frames.HAVE, frames.DONE, frames.ADVICE) and self.miner:
            position, advises = int.from_bytes(message[1:9], "little"), mark == frames.ADVICE
            size = len(message) - advises * LAYOUT.size
            if message[:size] != frames.acknowledgement(mark, position, self.miner, self._run_id):
                return
            if advises or position == self._question:
                self.advises = advises or bool(self.advises)
            if advises and position == self._question:
                self._advice = Advice(*LAYOUT.unpack(message[size:]))
            while not advises and self._ring and self._ring[0][0] <= position:
                self._ring.popleft()
            self.done |= mark == frames.DONE and bool(self._end) and not self._ring

    def _attach(self, topic: bytes) -> None:
        if self.miner not in (b"", topic):
            self._socket.send_multipart([topic, frames.encode("busy", self._run_id)])
            return
        self.advises = self.advises if topic == self._last_miner else None
        self.miner, self._last_miner, self._greeted, self._waited_seconds = topic, topic, True, 0.0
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


class SubscriberSocket:
    """Connects, and reconnects for as long as it is open. One thread may use it at a time."""

    def __init__(self, endpoint: str | None, topic: bytes, keys: str | Path | None) -> None:
        secret = load_keys(keys, "miner")
        self.endpoint = resolve_endpoint(endpoint, encrypted=bool(secret))
        self._topic = topic
        self._down_since: float | None = time.monotonic()
        self._cut = False
        self._failed_handshakes = 0
        self._context = zmq.Context()
        self._socket = socket = self._context.socket(zmq.XSUB)
        socket.rcvhwm, socket.maxmsgsize = frames.HIGH_WATER_MESSAGES, frames.MAX_FRAME_BYTES + 1024  # CURVE adds some
        socket.reconnect_ivl = _RECONNECT_MILLISECONDS
        socket.handshake_ivl = 0  # a paused simulator finishes its handshake later
        socket.ipv6 = "[" in self.endpoint
        _keep_alive(socket)
        socket.monitor("inproc://monitor")
        self._monitor = self._context.socket(zmq.PAIR)
        self._monitor.rcvhwm = 0  # ZeroMQ's thread would wait for room, and the socket could then never close
        self._monitor.connect("inproc://monitor")
        try:
            if secret:
                socket.curve_publickey, socket.curve_secretkey = zmq.curve_public(secret.secret), secret.secret
                socket.curve_serverkey = secret.peers[0]
            socket.connect(to_connect(self.endpoint))
        except zmq.ZMQError as error:
            self._context.destroy(0)
            raise StreamMinerError(f"{self.endpoint}: cannot connect: {error.strerror}") from error
        self.send(b"\1" + topic)

    def subscribe_again(self) -> None:
        """Makes the publisher greet anew."""
        self.send(b"\0" + self._topic)
        self.send(b"\1" + self._topic)

    def send(self, message: bytes) -> None:
        self._socket.send(message)

    def receive(self, milliseconds: int = 0) -> memoryview | None:
        """The next frame, if one comes in time."""
        if not self._socket.poll(milliseconds):
            return None
        parts = self._socket.recv_multipart(copy=False)
        if len(parts) != 2:
            raise MalformedError("a message must have two parts, the topic and the frame")
        return parts[1].buffer

    def down_seconds(self) -> float:
        """How long nothing has been listening; 0 while connected. Raises if the connection can never work."""
        while self._monitor.poll(0):
            event = recv_monitor_message(self._monitor)["event"]
            if event == zmq.EVENT_CONNECTED:
                self._down_since = None
            elif event == zmq.EVENT_DISCONNECTED:
                self._down_since, self._cut = time.monotonic(), True
            elif event == zmq.EVENT_CONNECT_RETRIED:
                self._cut = False
            elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._failed_handshakes = 0
            elif event == zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL:
                self._failed_handshakes += 1
            elif event in (zmq.EVENT_HANDSHAKE_FAILED_AUTH, zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL):
                self._failed_handshakes = _MOST_FAILED_HANDSHAKES
        seconds = 0.0 if self._down_since is None else time.monotonic() - self._down_since
        given_up = self._cut and seconds > 0.5  # ZeroMQ retries at once, except after a breach of its protocol
        if self._failed_handshakes >= (1 if given_up else _MOST_FAILED_HANDSHAKES):
            raise StreamMinerError(
                f"{self.endpoint}: the handshake was refused: check that it is a publisher, and that both sides"
                " have keys from the same run of streamminer keys, or neither has any"
            )
        if given_up:
            raise MalformedError(f"it is larger than {frames.MAX_FRAME_BYTES >> 20} MiB, or is not ZeroMQ's")
        return seconds

    def part(self) -> None:
        """Give the publisher a second to hang up, which shows that the last acknowledgement reached it."""
        deadline = time.monotonic() + 1
        with suppress(StreamMinerError):
            while not self.down_seconds() and time.monotonic() < deadline:
                self._monitor.poll(50)

    def stop_monitoring(self) -> None:
        """Once nothing will call `down_seconds`, its reports must not pile up."""
        if not self._context.closed:
            self._socket.monitor(None, 0)

    def close(self) -> None:
        self.stop_monitoring()
        if not self._context.closed:
            self._context.destroy(0)
