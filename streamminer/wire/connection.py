"""The subscriber's socket, and what its monitor tells of the publisher."""

import time
from contextlib import suppress
from pathlib import Path

import zmq
from zmq.utils.monitor import recv_monitor_message

from streamminer.errors import StreamMinerError
from streamminer.wire import frames
from streamminer.wire.endpoints import resolve_endpoint, to_connect
from streamminer.wire.fields import MalformedError
from streamminer.wire.keys import load_keys
from streamminer.wire.outbox import keep_alive

_MOST_FAILED_HANDSHAKES = 20


class Connection:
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
        socket.reconnect_ivl, socket.handshake_ivl = 25, 0  # a paused simulator finishes its handshake later
        socket.ipv6 = "[" in self.endpoint
        keep_alive(socket)
        self._monitor = socket.get_monitor_socket()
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
        """How long nothing has been listening; 0 while connected. Raises if the link can never work."""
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

    def close(self) -> None:
        if not self._context.closed:
            self._socket.disable_monitor()
            self._context.destroy(0)
