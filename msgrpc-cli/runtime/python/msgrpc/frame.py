"""One msgrpc frame, and the text that MQTT lets it carry."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from .errors import Dropped

VERSION = "3"
MSGPACK = "application/msgpack"
MOST_BYTES = 16 * 1024 * 1024

_NONCHARACTERS = "".join(chr(plane << 16 | end) for plane in range(17) for end in (0xFFFE, 0xFFFF))
_FORBIDDEN = re.compile(f"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_NONCHARACTERS}]")


@dataclass(frozen=True)
class Frame:
    topic: str
    fields: dict[str, str]
    """The `mr-*` user properties, without that prefix."""
    payload: bytes
    response_topic: str = ""
    correlation: bytes = b""
    content_type: str = MSGPACK

    def __getitem__(self, name: str) -> str:
        """An empty property signs like an absent one, so it must act like one."""
        return self.fields.get(name, "")

    def integer(self, name: str) -> int | None:
        return int(self[name]) if re.fullmatch("0|[1-9][0-9]{0,19}", self[name]) else None

    def packet_size(self) -> int:
        """At least the size of its PUBLISH packet."""
        texts = [self.topic, self.response_topic, self.content_type, *self.fields, *self.fields.values()]
        return sum(len(text.encode()) + 4 for text in texts) + len(self.correlation) + len(self.payload) + 20


def control_fields(properties: Iterable[tuple[str, str]]) -> dict[str, str]:
    fields = {}
    for name, value in properties:
        if name.startswith("mr-"):
            if name[3:] in fields:
                raise Dropped(f"it has the property {name!r} twice")
            fields[name[3:]] = value
    return fields


def is_mqtt_text(text: str) -> bool:
    """A broker hangs up on any other, which would cost every call in flight."""
    return not _FORBIDDEN.search(text) and len(text.encode()) <= 0xFFFF


def is_name(name: str) -> bool:
    return bool(re.fullmatch("[^/+#]{1,128}", name)) and is_mqtt_text(name)


def bad_name(name: str) -> str:
    return f"{name!r} is not a valid peer name: use 1 to 128 characters, without `/`, `+`, `#` or controls"
