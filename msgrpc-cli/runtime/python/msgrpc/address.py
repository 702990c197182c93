"""Where the broker is, and who we are there."""

import re
import ssl
from urllib.parse import unquote, urlsplit

from .errors import SetupError
from .frame import bad_name, is_mqtt_text, is_name

_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}


class Address:
    def __init__(self, url: str, name: str, prefix: str, tls: ssl.SSLContext | None) -> None:
        # No message repeats the URL, which may hold a password.
        try:
            parts = urlsplit(url)
            self.port = parts.port or _PORTS[parts.scheme]
        except (ValueError, KeyError):
            raise SetupError(
                "the URL must be mqtt://HOST[:PORT], or the same with mqtts, ws or wss"
            ) from None
        if not parts.hostname or parts.query or parts.fragment:
            raise SetupError("the URL needs a host and takes no options; percent-encode any credentials")
        is_secure = parts.scheme in ("mqtts", "wss")
        if tls and not is_secure:
            raise SetupError("there are TLS settings, but the URL is plaintext: use mqtts or wss")
        if not is_name(name):
            raise SetupError(bad_name(name))
        if not re.fullmatch("[^$+#][^+#]*", prefix) or prefix.endswith("/") or not is_mqtt_text(prefix):
            raise SetupError(f"{prefix!r} cannot start a topic: write it like msgrpc/v2")
        self.host = parts.hostname
        self.label = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.websocket_path = (parts.path or "/") if parts.scheme in ("ws", "wss") else None
        self.username = unquote(parts.username) if parts.username else None
        self.password = unquote(parts.password) if parts.password else None
        self.tls = (tls or ssl.create_default_context()) if is_secure else None
        self.name = name
        self._prefix = prefix

    def topic(self, channel: str, peer: str | None = None) -> str:
        """A peer's topic, by default our own."""
        return f"{self._prefix}/{channel}/{self.name if peer is None else peer}"
