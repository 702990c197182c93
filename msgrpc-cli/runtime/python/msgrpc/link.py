"""The queue of calls, and the thread that keeps a connection and writes them."""

import math
import random
import socket
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from paho.mqtt.client import MQTTMessage

from .address import Address
from .errors import SetupError, log
from .exchange import Exchange
from .keys import Sign
from .session import Session
from .signing import sign_frame

_TICK = 0.1
_FIRST_WAIT = 0.1
_LONGEST_WAIT = 5.0
_GOODBYE = 2.0
_STALL = 1.0
"""A broker that takes longer to acknowledge a frame may not have it yet."""


class Link:
    def __init__(
        self,
        address: Address,
        sign: Sign | None,
        on_message: Callable[[MQTTMessage], None],
        on_reconnected: Callable[[], None],
    ) -> None:
        self._address = address
        self._sign = sign
        self._on_message = on_message
        self._on_reconnected = on_reconnected
        self._lock = threading.Lock()
        self._queue: OrderedDict[Exchange, None] = OrderedDict()
        self._unacknowledged: dict[int, tuple[Exchange, float]] = {}
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._waker, self._woken = socket.socketpair()
        self._waker.setblocking(False)

    def start(self) -> None:
        try:
            session = self._connect(resume=False)
        except Exception as cause:
            self.stop()
            raise SetupError(
                f"cannot connect to the MQTT 5 broker at {self._address.label}: {cause}"
            ) from cause
        self._thread = threading.Thread(target=self._run, args=[session], name="msgrpc link", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake()
        if self._thread:
            self._thread.join(4 * _GOODBYE)
        self._waker.close()
        self._woken.close()

    def send(self, exchange: Exchange) -> None:
        with self._lock:
            self._queue[exchange] = None
        self._wake()

    def withdraw(self, exchange: Exchange) -> None:
        with self._lock:
            self._queue.pop(exchange, None)

    def _wake(self) -> None:
        # A full socket wakes the thread just as well, and a closed one has no thread.
        with suppress(OSError):
            self._waker.send(b"!")

    def _connect(self, resume: bool) -> Session:
        session = Session(self._address, self._on_message, self._acknowledged)
        try:
            session.open(self._woken, resume)
        except BaseException:
            session.close()
            raise
        return session

    def _run(self, session: Session | None) -> None:
        wait, complaint = _FIRST_WAIT, ""
        while True:
            began = time.monotonic()
            try:
                if session is None:
                    session = self._connect(resume=True)
                    self._on_reconnected()
                self._serve(session)
            except Exception as cause:  # noqa: BLE001 (paho raises all sorts for a malformed packet)
                if (session or str(cause) != complaint) and not self._stopping.is_set():
                    log.warning("no connection to %s, and trying again: %s", self._address.label, cause)
                complaint = str(cause)
            if session:
                session.close()
                session = None
                self._requeue()
                # Two clients with one name evict each other at once, and must not do so at full speed.
                if time.monotonic() - began > _LONGEST_WAIT:
                    wait = _FIRST_WAIT
            if self._stopping.wait(wait * random.uniform(0.5, 1)):
                return
            wait = min(2 * wait, _LONGEST_WAIT)

    def _serve(self, session: Session) -> None:
        while not self._stopping.is_set():
            while session.has_room() and (exchange := self._next()):
                self._write(session, exchange)
            session.poll(_TICK)
            self._check_for_stalled_commands()
        session.leave(_GOODBYE)

    def _next(self) -> Exchange | None:
        with self._lock:
            return self._queue.popitem(last=False)[0] if self._queue else None

    def _write(self, session: Session, exchange: Exchange) -> None:
        """The time that is left, and so the signature, are settled only here."""
        now = time.monotonic()
        ttl = max(int((exchange.deadline - now) * 1000), 0)
        frame = replace(exchange.frame, fields=exchange.frame.fields | {"ttl": str(ttl)})
        if self._sign:
            frame = sign_frame(frame, self._sign, time.time_ns() // 1_000_000)
        if not exchange.depart():
            return
        if (size := frame.packet_size()) > session.most_bytes:
            exchange.undelivered(f"its {size} bytes are over the limit of {session.most_bytes}")
            return
        self._unacknowledged[session.publish(frame, max(math.ceil(ttl / 1000), 1))] = (exchange, now)

    def _acknowledged(self, packet_id: int, refusal: str | None) -> None:
        if (sent := self._unacknowledged.pop(packet_id, None)) and refusal:
            sent[0].undelivered(refusal)

    def _check_for_stalled_commands(self) -> None:
        """TCP would deliver one whenever the network returned. Only ending the connection takes it back."""
        now = time.monotonic()
        for exchange, written in self._unacknowledged.values():
            if not exchange.request.is_query and now > max(exchange.deadline, written + _STALL):
                raise TimeoutError("the broker did not acknowledge a command within its time")

    def _requeue(self) -> None:
        """A command without a key may have left, so all it can do is wait for its answer."""
        with self._lock:
            for exchange, _ in reversed(self._unacknowledged.values()):
                if exchange.request.is_query or exchange.frame["idem"]:
                    self._queue[exchange] = None
                    self._queue.move_to_end(exchange, last=False)
        self._unacknowledged.clear()
