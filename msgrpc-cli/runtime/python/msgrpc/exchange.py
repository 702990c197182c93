"""One call: how many copies have left, and what has come back."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from .errors import REFUSALS, Dropped, RpcError, never_left
from .frame import Frame
from .payload import FailureType, unpack, unpack_error
from .shapes import Mismatch, Shape

R = TypeVar("R")
P = TypeVar("P")

STREAM_ITEMS = 1024
STREAM_BYTES = 32 * 1024 * 1024


@dataclass(frozen=True)
class Request:
    peer: str
    fields: dict[str, str]
    payload: bytes
    is_query: bool
    timeout: float
    ticket_timeout: float


class Exchange:
    """Shared by the caller's thread and the link's. Once it has an outcome, nothing is sent or accepted."""

    def __init__(self, request: Request, frame: Frame, on_end: Callable[["Exchange"], None]) -> None:
        self.request = request
        self.frame = frame
        self.deadline = time.monotonic() + request.timeout
        self._on_end = on_end
        self._changed = threading.Condition()
        self._copies = 0
        self._has_ticket = False
        self._progress: deque[Frame] = deque()
        self._progress_bytes = 0
        self._outcome: Frame | RpcError | None = None

    def depart(self) -> bool:
        """Whether a copy may be written now. If so, it counts as having left."""
        with self._changed:
            self._check_deadline()
            is_wanted = self._outcome is None and not self._has_ticket
            self._copies += is_wanted
            return is_wanted

    def undelivered(self, reason: str) -> None:
        """The last copy is known to have reached nobody. An earlier one may still be answered."""
        with self._changed:
            self._copies -= 1
            if self._copies == 0 and not self._has_ticket:
                self._end(never_left(f"the call to {self.request.peer} was not delivered: {reason}"))

    def answered(self, frame: Frame) -> None:
        is_ticket = frame["kind"] == "ticket"
        if is_ticket and frame["outcome"] not in ("progress", "resolved", "rejected"):
            raise Dropped("its outcome is unknown")
        is_receipt = frame["kind"] == "result" and frame["deferred"] == "1"
        with self._changed:
            if self._outcome is not None:
                return
            if (is_ticket or is_receipt) and not self._has_ticket:
                # The wait is our own: a receipt's `expiresAt` is by another clock.
                self._has_ticket = True
                self.deadline = time.monotonic() + self.request.ticket_timeout
            if is_ticket and frame["outcome"] == "progress":
                self._progress.append(frame)
                self._progress_bytes += len(frame.payload)
                while len(self._progress) > STREAM_ITEMS or self._progress_bytes > STREAM_BYTES:
                    self._take_progress()
            elif not is_receipt:
                self._end(frame)
            self._changed.notify_all()

    def give_up(self, code: str, unsent: str, unanswered: str) -> None:
        with self._changed:
            has_left = self._copies > 0 or self._has_ticket
            self._end(RpcError(code, unanswered, may_have_run=True) if has_left else never_left(unsent))

    def wait_for_receipt(self) -> bool:
        """Returns false if the call ended without one."""
        with self._changed:
            self._wait(lambda: self._has_ticket)
            return self._has_ticket

    def next_progress(self) -> Frame | None:
        with self._changed:
            self._wait(lambda: bool(self._progress))
            return self._take_progress() if self._progress else None

    def result(self, shape: Shape, failure: FailureType | None = None) -> Any:
        with self._changed:
            self._wait(lambda: False)
        outcome = self._outcome
        if not isinstance(outcome, Frame):
            raise cast(RpcError, outcome)
        if outcome["kind"] == "error":
            code = outcome["code"] or "Exception"
            # A refusal speaks only for the copy that it answers.
            may_have_run = code not in REFUSALS or self._copies > 1 or self._has_ticket
            raise unpack_error(outcome, code, may_have_run, failure)
        if outcome["kind"] == "ticket" and outcome["outcome"] == "rejected":
            raise unpack_error(outcome, "Exception", True, failure)
        try:
            return unpack(outcome, shape)
        except Mismatch as cause:
            message = f"the answer from {self.request.peer} could not be read: {cause}"
            raise RpcError("Exception", message, may_have_run=True) from None

    def _wait(self, is_enough: Callable[[], bool]) -> None:
        try:
            while self._outcome is None and not is_enough():
                self._changed.wait(min(self.deadline - time.monotonic(), threading.TIMEOUT_MAX))
                self._check_deadline()
        except BaseException:
            # After Ctrl-C, say, a call that is still queued must not leave.
            self.give_up("UnknownOutcome", "the call was interrupted", "the wait was interrupted")
            raise

    def _check_deadline(self) -> None:
        if time.monotonic() >= self.deadline:
            peer = self.request.peer
            unsent = f"the call to {peer} ran out of time waiting for the broker"
            unanswered = f"{peer} did not {'end the ticket' if self._has_ticket else 'answer'} in time"
            self.give_up("Timeout", unsent, unanswered)

    def _take_progress(self) -> Frame:
        self._progress_bytes -= len(self._progress[0].payload)
        return self._progress.popleft()

    def _end(self, outcome: Frame | RpcError) -> None:
        if self._outcome is None:
            self._outcome = outcome
            self._on_end(self)
            self._changed.notify_all()


class Ticket(Generic[R, P]):
    """Work that the server has accepted. Iterate for its progress. Dropping it does not cancel the work."""

    def __init__(
        self, exchange: Exchange, result: Shape, progress: Shape, failure: FailureType | None
    ) -> None:
        self._exchange = exchange
        self._result = result
        self._progress = progress
        self._failure = failure

    def __iter__(self) -> Iterator[P]:
        """Ends with the work. Reports that cannot be read are skipped, since the outcome matters more."""
        while frame := self._exchange.next_progress():
            with suppress(Mismatch):
                yield unpack(frame, self._progress)

    def result(self) -> R:
        """Waits for the outcome, until the ticket's timeout."""
        return cast(R, self._exchange.result(self._result, self._failure))
