"""A stream of one event, and the subscription that keeps it coming."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from .cursors import Cursors, Missed, NewEpoch
from .errors import RpcError, log
from .exchange import STREAM_BYTES, STREAM_ITEMS
from .frame import Frame
from .payload import unpack
from .shapes import Mismatch, Shape

T = TypeVar("T")

_RENEWAL = 30.0
_FIRST_RETRY = 0.5


@dataclass(frozen=True)
class Event(Generic[T]):
    data: T
    """The event's arguments, by name."""
    epoch: str
    seq: int | None
    """Its place in the epoch's count, if the server counts."""


class Events(Generic[T]):
    """Iterate for events and for notices of those that did not come. Close it to unsubscribe."""

    def __init__(self, shape: Shape, on_close: Callable[["Events[T]"], None]) -> None:
        self._shape = shape
        self._on_close = on_close
        self._changed = threading.Condition()
        self._cursors = Cursors()
        self._items: deque[Frame | Missed | NewEpoch] = deque()
        self._bytes = 0
        self._overflowed = 0
        self._overflowed_epoch: NewEpoch | None = None
        self._is_closed = False

    def get(self, timeout: float | None = None) -> Event[T] | Missed | NewEpoch | None:
        """The next update, or `None` after `timeout` seconds or once the stream is closed and empty."""
        patience = None if timeout is None else min(timeout, threading.TIMEOUT_MAX)
        with self._changed:
            self._changed.wait_for(lambda: self._items or self._is_closed, patience)
            if self._overflowed_epoch:
                notice, self._overflowed_epoch = self._overflowed_epoch, None
                return notice
            if self._overflowed:
                count, self._overflowed = self._overflowed, 0
                return Missed(count)
            item = self._pop() if self._items else None
        if not isinstance(item, Frame):
            return item
        try:
            return Event(unpack(item, self._shape), item["epoch"], item.integer("seq"))
        except Mismatch as cause:
            log.warning("an event could not be read, and counts as missed: %s", cause)
            return Missed(1)

    def __iter__(self) -> Iterator[Event[T] | Missed | NewEpoch]:
        return iter(self.get, None)

    def close(self) -> None:
        with self._changed:
            was_closed, self._is_closed = self._is_closed, True
            self._changed.notify_all()
        if not was_closed:
            self._on_close(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _receive(self, frame: Frame) -> None:
        with self._changed:
            if (seq := frame.integer("seq")) is not None:
                if self._cursors.is_repeat(frame["epoch"], seq):
                    return
                self._push(self._cursors.event(frame["epoch"], seq))
            self._bytes += len(frame.payload)
            self._push(frame)

    def _report(self, epoch: str, seq: int, is_first: bool) -> None:
        with self._changed:
            if not is_first or self._cursors.is_empty():
                self._push(self._cursors.report(epoch, seq))

    def _push(self, item: Frame | Missed | NewEpoch | None) -> None:
        """The oldest items make way, since the newest state of a machine matters most."""
        if item is None:
            return
        self._items.append(item)
        while len(self._items) > STREAM_ITEMS or self._bytes > STREAM_BYTES:
            oldest = self._pop()
            if isinstance(oldest, NewEpoch):
                self._overflowed_epoch = oldest
            else:
                self._overflowed += oldest.count if isinstance(oldest, Missed) else 1
        self._changed.notify_all()

    def _pop(self) -> Frame | Missed | NewEpoch:
        item = self._items.popleft()
        if isinstance(item, Frame):
            self._bytes -= len(item.payload)
        return item


class Feed:
    """One subscription at a server, shared by all streams of that event, and renewed by a thread."""

    def __init__(self, renew: Callable[[], None], count: Callable[[], tuple[str, int] | None]) -> None:
        self.streams: tuple[Events[Any], ...] = ()
        self._renew = renew
        self._count = count
        self._interrupted = threading.Event()
        self._is_over = False
        threading.Thread(target=self._keep_alive, name="msgrpc subscription", daemon=True).start()

    def deliver(self, frame: Frame) -> None:
        for stream in self.streams:
            stream._receive(frame)

    def ask_again(self) -> None:
        """The server may have forgotten us."""
        self._interrupted.set()

    def catch_up(self, only: Events[Any] | None = None) -> None:
        """Gives a new stream its starting point, or tells all of them what an interruption has cost."""
        if position := self._count():
            for stream in (only,) if only else self.streams:
                stream._report(*position, is_first=only is not None)

    def end(self) -> None:
        self._is_over = True
        self._interrupted.set()

    def _keep_alive(self) -> None:
        retry: float | None = None
        while True:
            was_interrupted = self._interrupted.wait(retry or _RENEWAL) or retry is not None
            self._interrupted.clear()
            if self._is_over:
                return
            try:
                self._renew()
            except RpcError as cause:
                if retry is None and not self._is_over:
                    log.warning("could not renew a subscription, and will keep trying: %r", cause)
                retry = min(2 * retry, _RENEWAL) if retry else _FIRST_RETRY
                continue
            retry = None
            if was_interrupted:
                self.catch_up()
