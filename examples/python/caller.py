"""Makes one signed msgrpc call in JSON, and prints its result."""

import argparse
import base64
import json
import math
import queue
import secrets
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519
from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

PREFIX = "msgrpc/v2"
JSON = "application/json"
CONNECT_SECONDS, TICKET_SECONDS = 30, 30 * 60


@dataclass
class Frame:
    topic: str
    response_topic: str
    correlation: bytes
    content_type: str
    fields: dict[str, str]  # The user properties, without their `mr-`.
    payload: bytes

    def signed_input(self) -> bytes:
        def texts(names: str) -> list[str]:
            return [self.fields.get(name, "") for name in names.split()]

        array = [
            self.fields.get("v") or "3",
            self.topic,
            self.response_topic,
            *texts("src kind path method"),
            self.correlation.decode(errors="replace"),
            self.content_type,
            *texts("code ver ttl idem fence deferred outcome seq epoch"),
            int(self.fields["ts"]),
            self.fields["nonce"],
        ]
        text = json.dumps(array, ensure_ascii=False, separators=(",", ":"))
        return text.encode() + self.payload

    def sign(self, key: ed25519.Ed25519PrivateKey) -> None:
        self.fields["nonce"] = base64.b64encode(secrets.token_bytes(16)).decode()
        self.fields["ts"] = str(time.time_ns() // 1_000_000)
        self.fields["sig"] = base64.b64encode(key.sign(self.signed_input())).decode()

    def is_signed_by(self, key: ed25519.Ed25519PublicKey) -> bool:
        try:
            key.verify(base64.b64decode(self.fields["sig"]), self.signed_input())
        except (InvalidSignature, KeyError, ValueError):
            return False
        return True


def publish(client: Client, request: Frame) -> None:
    properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
    properties.ResponseTopic = request.response_topic
    properties.CorrelationData = request.correlation
    properties.ContentType = request.content_type
    properties.MessageExpiryInterval = math.ceil(int(request.fields["ttl"]) / 1000)
    properties.UserProperty = [(f"mr-{k}", v) for k, v in request.fields.items()]
    client.publish(request.topic, request.payload, qos=1, properties=properties)


def frame_of(message: MQTTMessage) -> Frame:
    properties = message.properties
    pairs: list[tuple[str, str]] = getattr(properties, "UserProperty", [])
    return Frame(
        topic=message.topic,
        response_topic=getattr(properties, "ResponseTopic", ""),
        correlation=getattr(properties, "CorrelationData", b""),
        content_type=getattr(properties, "ContentType", ""),
        fields={k[3:]: v for k, v in pairs if k.startswith("mr-")},
        payload=bytes(message.payload),
    )


def listen(host: str, port: int, topic: str) -> tuple[Client, queue.Queue[Frame]]:
    """Returns once the broker has confirmed, so that no answer can be missed."""
    inbox: queue.Queue[Frame] = queue.Queue(maxsize=1000)
    verdicts: queue.Queue[ReasonCode] = queue.Queue()

    def confirm() -> None:
        try:
            if (verdict := verdicts.get(timeout=CONNECT_SECONDS)).is_failure:
                raise ConnectionError(f"the broker refused: {verdict}")
        except queue.Empty:
            raise ConnectionError("the broker did not answer") from None

    # After a reconnect paho would send the command again, late and with its old ttl.
    client = Client(
        CallbackAPIVersion.VERSION2, protocol=MQTTv5, reconnect_on_failure=False
    )
    client.on_connect = lambda _c, _d, _f, verdict, _p: verdicts.put(verdict)
    client.on_subscribe = lambda _c, _d, _id, granted, _p: verdicts.put(granted[0])
    client.on_message = lambda _c, _d, message: inbox.put(frame_of(message))
    client.connect(host, port)
    client.loop_start()
    confirm()
    client.subscribe(topic, qos=1)
    confirm()
    return client, inbox


def answers(
    inbox: queue.Queue[Frame], is_ours: Callable[[Frame], bool], seconds: float
) -> Iterator[Frame]:
    """Yields each answer until time runs out. A ticket earns a longer wait."""
    began = time.monotonic()
    while (left := began + seconds - time.monotonic()) > 0:
        try:
            frame = inbox.get(timeout=left)
        except queue.Empty:
            return
        if is_ours(frame):
            seconds = TICKET_SECONDS
            yield frame


def report(frames: Iterator[Frame]) -> None:
    for frame in frames:
        value = json.loads(frame.payload or "null")
        outcome = frame.fields.get("outcome")
        if frame.fields["kind"] == "error" or outcome == "rejected":
            sys.exit(f"{frame.fields.get('code', 'Exception')}: {value['message']}")
        if outcome == "progress":
            print("progress:", json.dumps(value), file=sys.stderr)
        elif frame.fields.get("deferred") != "1":
            print(json.dumps(value))
            return
    sys.exit("Timeout: no signed answer came, and the method may have run")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=1883)
    parser.add_argument("--name", default="script", help="this caller's name")
    parser.add_argument("--key", type=Path, required=True, help="its private key")
    parser.add_argument("--trust", type=Path, required=True, help="holds PEER.pub")
    parser.add_argument("--timeout", type=float, default=10, help="in seconds")
    parser.add_argument("--idempotency-key")
    parser.add_argument("peer")
    parser.add_argument("method", metavar="path.method")
    parser.add_argument("arguments", nargs="*", type=json.loads, help="each in JSON")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    key = serialization.load_pem_private_key(options.key.read_bytes(), None)
    trusted = options.trust / f"{options.peer}.pub"
    server_key = serialization.load_pem_public_key(trusted.read_bytes())
    if not isinstance(key, ed25519.Ed25519PrivateKey):
        sys.exit(f"{options.key} is not an Ed25519 key")
    if not isinstance(server_key, ed25519.Ed25519PublicKey):
        sys.exit(f"{trusted} is not an Ed25519 key")

    path, _, method = options.method.rpartition(".")
    fields = {"v": "3", "src": options.name, "kind": "call"}
    fields |= {"path": path, "method": method, "ttl": str(int(options.timeout * 1000))}
    if options.idempotency_key:
        fields["idem"] = options.idempotency_key
    request = Frame(
        topic=f"{PREFIX}/req/{options.peer}",
        response_topic=f"{PREFIX}/rsp/{options.name}",
        correlation=str(uuid.uuid4()).encode(),
        content_type=JSON,
        fields=fields,
        payload=json.dumps(options.arguments).encode(),
    )

    def is_ours(answer: Frame) -> bool:
        # The correlation is new and signed, so no earlier answer can be replayed.
        return (
            answer.correlation == request.correlation
            and answer.fields.get("src") == options.peer
            and answer.is_signed_by(server_key)
        )

    client, inbox = listen(options.host, options.port, request.response_topic)
    request.sign(key)
    publish(client, request)
    try:
        report(answers(inbox, is_ours, options.timeout))
    finally:
        client.disconnect()


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"caller.py: {error}")
