"""Signs frames, and lets each genuine one in once. Times are milliseconds since 1970."""

import json
import secrets
from base64 import b64decode, b64encode
from collections import OrderedDict
from dataclasses import replace

from .errors import Dropped
from .frame import VERSION, Frame
from .keys import Sign, Verify

FRESHNESS = 60_000
NONCES_PER_SENDER = 1 << 18


def sign_frame(frame: Frame, sign: Sign, now: int) -> Frame:
    nonce = b64encode(secrets.token_bytes(16)).decode()
    stamped = replace(frame, fields=frame.fields | {"nonce": nonce, "ts": str(now)})
    signature = b64encode(sign(_signed_input(stamped, now))).decode()
    return replace(frame, fields=stamped.fields | {"sig": signature})


def _signed_input(frame: Frame, timestamp: int) -> bytes:
    items = [
        VERSION,
        frame.topic,
        frame.response_topic,
        *(frame[name] for name in ("src", "kind", "path")),
        frame["event" if frame["kind"] == "event" else "method"],
        frame.correlation.decode(errors="replace"),
        frame.content_type,
        *(
            frame[name]
            for name in ("code", "ver", "ttl", "idem", "fence", "deferred", "outcome", "seq", "epoch")
        ),
        timestamp,
        frame["nonce"],
    ]
    return json.dumps(items, ensure_ascii=False, separators=(",", ":")).encode() + frame.payload


class ReplayGuard:
    """One sender's nonces. To forget one is also to refuse everything as old, so no frame gets in twice."""

    def __init__(self, capacity: int = NONCES_PER_SENDER) -> None:
        self._capacity = capacity
        self._seen: OrderedDict[str, int] = OrderedDict()
        self._floor = 0

    def admit(self, nonce: str, timestamp: int, now: int) -> None:
        if abs(timestamp - now) > FRESHNESS:
            skew = (timestamp - now) // 1000
            raise Dropped(f"it is stamped {skew:+} s from this clock: a clock is skewed, or it was held up")
        if nonce in self._seen or timestamp < self._floor:
            raise Dropped("its nonce has been seen before, or is older than those remembered")
        self._seen[nonce] = timestamp
        while len(self._seen) > self._capacity or next(iter(self._seen.values())) < now - FRESHNESS:
            self._floor = max(self._floor, self._seen.popitem(last=False)[1] + 1)


class Verifier:
    def __init__(self, keys: dict[str, Verify]) -> None:
        self._senders = {peer: (verify, ReplayGuard()) for peer, verify in keys.items()}

    def trusts(self, peer: str) -> bool:
        return peer in self._senders

    def admit(self, frame: Frame, now: int) -> None:
        timestamp = frame.integer("ts")
        if not frame["sig"] or not frame["nonce"] or timestamp is None or frame["v"] not in ("", VERSION):
            raise Dropped(f"it is not a signed frame of version {VERSION}")
        if not self.trusts(frame["src"]):
            raise Dropped("no key is on file for its sender")
        verify, guard = self._senders[frame["src"]]
        try:
            signature = b64decode(frame["sig"], validate=True)
        except ValueError:
            raise Dropped("its signature is not base64") from None
        if not verify(signature, _signed_input(frame, timestamp)):
            raise Dropped("its signature does not match the key on file for its sender")
        # Only now, or a forgery could use up the genuine frame's nonce.
        guard.admit(frame["nonce"], timestamp, now)
