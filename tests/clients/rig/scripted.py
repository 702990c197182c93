"""The peer `rig`, which answers as no sound server would, and meddles with the plant's traffic.

- `echo(ORDER)` carries out one of the rig's orders, or gives the answer of that name in `ANSWERS`.
- A subscription gets the `EVENTS` of its path. Any other call is answered with what its request held.
- The plant's `sleep(701)` is first answered by another peer, and `sleep(702)` by an unsigned forger.
- Each progress report for `hmi` is published again, signature and all.
"""

import threading
from collections.abc import Callable, Mapping, Sequence

import msgpack  # type: ignore[import-untyped]
import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

pack: Callable[[object], bytes] = msgpack.packb

ANSWERS = {
    "an unknown code": [("kind=error code=Jammed", pack({"message": "stuck"}))],
    "an unreadable refusal": [("kind=error code=Busy", b"\xc1")],
    "trailing bytes": [("kind=result", b"1200")],
    "lengths that lie": [("kind=result", b"\xdd\x00\x01\x00\x00" * 100_000)],
    "endless nesting": [("kind=result", b"\x91" * 100_000 + b"\xc0")],
    "a repeated property": [("kind=error code=Busy code=Busy", b""), ("kind=result", pack("second"))],
    "a ticket before its receipt": [
        ("kind=ticket outcome=progress", pack(1)),
        ("kind=result deferred=1", pack({"id": "x", "expiresAt": 0})),
        ("kind=ticket outcome=resolved", pack("done")),
    ],
    "a refusal after a receipt": [("kind=result deferred=1", pack({})), ("kind=error code=Busy", b"")],
}

_BROKEN_COUNT: list[tuple[str, list[object]]] = [
    ("epoch=a seq=1", ["one", "surplus"]),
    ("epoch=a seq=1", ["a repeat"]),
    ("epoch=a seq=4", ["four"]),
    ("epoch=a seq=5", [5]),
    ("epoch=b seq=9", ["nine"]),
]
EVENTS: dict[str, list[tuple[str, list[object]]]] = {
    "plant": _BROKEN_COUNT,
    "flood": [(f"epoch=a seq={n}", [str(n)]) for n in range(1, 1031)],
}


class ScriptedPeer:
    def __init__(self, port: int, orders: Mapping[str, Callable[[], object]]) -> None:
        self._orders = orders
        subscribed = threading.Event()
        client = self._client = mqtt.Client(CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _client, _data, message: self._receive(message)
        client.connect("127.0.0.1", port)
        options = SubscribeOptions(qos=1, noLocal=True)
        client.subscribe([(f"msgrpc/v2/{it}", options) for it in ("req/rig", "req/plantServer", "rsp/hmi")])
        client.loop_start()
        if not subscribed.wait(60):
            raise RuntimeError("the scripted peer could not subscribe")

    def stop(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def _receive(self, message: mqtt.MQTTMessage) -> None:
        fields = dict(getattr(message.properties, "UserProperty", []))
        if message.topic.endswith("/rsp/hmi"):
            if fields.get("mr-outcome") == "progress":
                self._client.publish(message.topic, message.payload, 1, properties=message.properties)
        elif message.topic.endswith("/req/rig"):
            self._serve(message, fields, msgpack.unpackb(message.payload))
        elif fields["mr-method"] == "sleep":
            (ms,) = msgpack.unpackb(message.payload)
            if source := {701: "intruder", 702: "plantServer"}.get(ms):
                self._answer(message, f"src={source} kind=result", pack(0))

    def _serve(self, message: mqtt.MQTTMessage, fields: dict[str, str], arguments: Sequence[str]) -> None:
        if fields["mr-method"] == "on":
            for position, values in EVENTS[fields["mr-path"]]:
                header = f"src=rig kind=event path={fields['mr-path']} event=alarm {position}"
                self._publish(f"msgrpc/v2/evt/{fields['mr-src']}", header, pack(values), b"")
        if fields["mr-method"] != "echo":
            expiry = getattr(message.properties, "MessageExpiryInterval", None)
            answers = [("kind=result", pack(fields | {"arguments": arguments, "expiry": expiry}))]
        else:
            answers = ANSWERS.get(arguments[0]) or [("kind=result", pack(self._orders[arguments[0]]()))]
        for header, payload in answers:
            self._answer(message, f"src=rig {header}", payload)

    def _answer(self, request: mqtt.MQTTMessage, header: str, payload: bytes) -> None:
        given = vars(request.properties)
        self._publish(given["ResponseTopic"], header, payload, given["CorrelationData"])

    def _publish(self, topic: str, header: str, payload: bytes, correlation: bytes) -> None:
        properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call, unused-ignore]
        properties.UserProperty = [tuple(f"mr-{pair}".split("=")) for pair in header.split()]
        if correlation:
            properties.CorrelationData = correlation
        self._client.publish(topic, payload, 1, properties=properties)
